# Coaching in place of training, for ask: collabtrain eval PLAYER --game ask --prompts recipes/prompts/ask_coached.yaml
first: Write a short question to your partner.
