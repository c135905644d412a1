"""How many of the windows that ALEM's `cpu` preset trains on hold a joint task. It needs the extra `alem`.

python eval/alem_windows.py
"""

from run import RESULTS, current_commit

from collabtrain import RandomStarts, load_game, load_settings
from collabtrain.evaluation.statistics import estimate, show
from collabtrain.records import Estimate
from collabtrain.records.files import write_json
from collabtrain.rl.audience import private_texts

DRAWS = 12


def measure() -> dict[str, Estimate | None]:
    """The windows of one draw may share a world, so the interval is over the draws."""
    args, job = load_settings("alem", "cpu", threads=1)
    game = load_game("alem", job.level, **job.game_args)
    starts = RandomStarts(args.hard_share, args.lead_in, args.window, args.even_situations)
    seen, split = {}, {}
    for seed in range(DRAWS):
        told = [private_texts(game, start.episode) for start in starts.draw(game, args.tasks_per_step, seed)]
        seen[str(seed)] = sum(map(any, told)) / len(told)
        split[str(seed)] = sum(len(set(texts)) > 1 for texts in told) / len(told)
    return {"seen": estimate(seen, (0.0, 1.0)), "split": estimate(split, (0.0, 1.0))}


if __name__ == "__main__":
    shares = measure()
    write_json(RESULTS / "alem-windows.json", {"commit": current_commit(), "draws": DRAWS, **shares})
    print(*(f"{name}: {show(share)}" for name, share in shares.items()), sep="\n")
