"""§9: four ideas that did not help the paper's authors."""

from paper.experiment import Experiment, change
from paper.log import Log
from paper.tuning import OGD, control, tuned

HASH_BITS = (14, 18, 22)
RETUNED = {"dropout": (0.1, 0.5), "bags": (3,), "normalize": ("l1", "l2")}


def run(log: Log) -> dict[str, str]:
    # Under ogd, as a fixed l1 would weigh far more on a normalised row's small gradients.
    settings, plain = control(log, OGD)
    hashed = {f"hash_bits = {bits}": {**settings, "hash_bits": bits} for bits in HASH_BITS}
    scores = dict(zip(hashed, log.scores(list(hashed.values())), strict=True))
    methods = {
        f"{name} = {value}": {**OGD, name: value}
        for name, values in RETUNED.items()
        for value in values
    }
    scores |= {name: best.score for name, best in tuned(log, methods).items()}
    return {name: change(score.auc_loss, plain.auc_loss) for name, score in scores.items()}


EXPERIMENT = Experiment(
    "What did not help (§9)",
    "Change in AucLoss against plain `ogd`. All but hashing have alpha tuned anew.",
    {f"hash_bits = {bits}": "a loss" for bits in HASH_BITS}
    | {f"dropout = {share}": "no gain" for share in RETUNED["dropout"]}
    | {"bags = 3": "+0.1% to +0.6%"}
    | {f"normalize = {norm}": "slightly worse" for norm in RETUNED["normalize"]},
    run,
)
