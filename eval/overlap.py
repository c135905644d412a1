"""How much of a `local` run's test it has already seen. Mazes are held out, but a seat sees little of one."""

import re
from pathlib import Path
from statistics import fmean

from collabtrain import load_game, load_settings, read_episodes
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import estimate
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.loading import load_tokenizer
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.rl.mix import read_mix
from collabtrain.rollout import replay, views
from collabtrain.training.components import lesson_for

GAME = load_game("maze")


def trained_observations(run: Path, model: str) -> set[str]:
    """Those of the warm start's rows, and all that the policy was prompted with in RL, trained on or not."""
    args, _ = load_settings("maze", output_dir=str(run), resume_from_checkpoint="auto", threads=1)
    encoder = ChatEncoder(load_tokenizer(model))
    count = args.warm_start_steps * args.warm_start_batch_size
    rows = {tuple(row.ids) for row in demonstrations(read_mix(GAME, []), encoder, lesson_for(args), count)}
    for path in run.glob("rollouts/*.jsonl"):
        rows |= {tuple(turn.tokens.prompt) for episode in read_episodes(path) for turn in episode.turns if turn.tokens}
    return {re.search(r"Goal: [^<\n]*", encoder.decode(list(ids)))[0] for ids in rows}


def overlap(run: Path, model: str) -> dict:
    """A decision or an episode is new if any observation in it is. A move is safe if it is agreed and hits no wall."""
    seen = trained_observations(run, model)
    shares, safe, counts = {}, {"seen": {}, "new": {}}, {"seen": 0, "new": 0}
    scores = {"seen": {}, "new": {}}
    for episode in replay(GAME, by_setting(read_episodes(run / "episodes.jsonl"))["final/team"]):
        told = views(GAME, [(moment, seat) for moment in episode.decisions()[:-1] for seat in (0, 1)])
        known = [GAME.prompt(view, 0, ())[-1]["content"] in seen for view in told]
        shares[episode.task_id] = fmean(known)
        scores["seen" if all(known) else "new"][episode.task_id] = episode.scores[GAME.metric]
        kinds = ["seen" if first and second else "new" for first, second in zip(known[::2], known[1::2], strict=True)]
        for kind in set(kinds):
            rewards = [reward for reward, found in zip(episode.rewards, kinds, strict=True) if found == kind]
            safe[kind][episode.task_id] = fmean(reward >= 0 for reward in rewards)
            counts[kind] += len(rewards)
    return {"share_seen": estimate(shares, (0, 1))} | {
        kind: {
            "decisions": counts[kind],
            "safe_moves": estimate(safe[kind], (0, 1)),
            "episodes": len(scores[kind]),
            "score": estimate(scores[kind], GAME.score_range),
        }
        for kind in safe
    }
