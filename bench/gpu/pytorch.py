"""A training step with Python stacks for its kernels, beside torch.profiler."""

from typing import Iterator

from ..core import Context, Failure, Row
from ..stats import interleave, mean, ratio
from .tools import need_gpu, step_ms, training_command, under_warpline

LIMIT = 0.75
# Those of the backward pass are launched by a thread that runs no Python.
KERNELS_UNDER_STEP = """
SELECT count(*) AS n FROM kernels WHERE stack_id IN (
    SELECT stack_id FROM frames WHERE function = 'step' AND file LIKE '%/train.py')
"""


def stacks(context: Context) -> Iterator[Row]:
    need_gpu()
    steps = 10 if context.quick else 60
    command = training_command("--warm-up=10", f"--steps={steps}")

    def ours() -> float:
        answer, recording = under_warpline(context, command)
        if context.query(recording, KERNELS_UNDER_STEP)[0]["n"] < 50 * steps:
            raise Failure("the kernels lack their Python frames")
        return step_ms(answer)

    variants = {
        "warpline": ours,
        "torch": lambda: step_ms(context.run(*command, "--profile-stacks")),
    }
    times = interleave(variants, context.rounds(4))
    factor = ratio(times["warpline"], times["torch"])
    yield Row(
        "A PyTorch step with Python stacks",
        f"{mean(times['warpline']).show(' ms')}; {factor.show(' times')}",
        f"`torch.profiler` with stacks {mean(times['torch']).show(' ms')}",
        f"at most {LIMIT} times",
        factor.at_most(LIMIT),
        times,
    )
