# An untrained chat model. $server is the URL, with /v1, of llama.cpp's server of SmolLM2-1.7B-Instruct in Q4_0.
runs:
  chat-ask-1.7B: eval openai:SmolLM2-1.7B-Instruct-Q4_0@$server --game ask --episodes 24 --max_new_tokens 14
  chat-maze-1.7B: eval openai:SmolLM2-1.7B-Instruct-Q4_0@$server --game maze --episodes 24 --max_new_tokens 96
tables:
  - columns: [solo, team, silent, gap]
    rows:
      Ask, 1.7B: chat-ask-1.7B
      Maze, 1.7B: chat-maze-1.7B
