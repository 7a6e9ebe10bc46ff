"""Whether memory is flat over 10,000 runs of one guard: python benchmarks/memory.py"""

import gc
import resource
import sys

from autogen_policies import Budget, Guard, Keyword, Loop, Timeout
from autogen_policies.testing import ScriptedModel

RUNS = 10_000
WARM_UP = 1_000
MOST_GROWTH = 1.01


def main():
    import autogen

    with ScriptedModel("Done. TERMINATE") as model:
        user = autogen.ConversableAgent("user", llm_config=False, human_input_mode="NEVER")
        assistant = autogen.ConversableAgent("assistant", llm_config=model.llm_config(), human_input_mode="NEVER")
        guard = Guard(Keyword() | Loop() | Budget(usd=1) | Timeout(60)).attach(user, assistant)
        held = {}
        for run in range(1, RUNS + 1):
            user.initiate_chat(assistant, message=f"Task {run}.", silent=True)
            assert guard.outcome.answer == "Done."
            model.requests.clear()
            if run in (WARM_UP, RUNS):
                gc.collect()
                held[run] = (sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    blocks, peak = (late / early for early, late in zip(held[WARM_UP], held[RUNS], strict=True))
    print(f"After {RUNS:,} runs against {WARM_UP:,}: allocated blocks {blocks:.4f}x, peak resident memory {peak:.4f}x")
    return blocks > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
