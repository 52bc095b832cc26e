"""`python -m benchmarks.generated COUNT`: generated studies beside SciPy, to find wrong numbers marked `ok`.

Seeds go to the families of tests/generated/families.py in turn. Every study is fitted, and a rotating share
also gets a default test, interval or posterior. `--first SEED --family NAME` with a count of 1 repeats one.
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
import traceback
from collections import Counter
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from tests.generated.families import FAMILIES
from tests.generated.verdicts import DEARER, Verdict, judge


def dearer_for(seed: int, every: int) -> list[str]:
    """Each family takes its turn at each dearer output once in `every` of its seeds."""
    turn = sum(divmod(seed, len(FAMILIES)))
    return [kind for i, kind in enumerate(DEARER) if every and (turn + i * every // len(DEARER)) % every == 0]


def run_family(every: int, work: tuple[str, range]) -> tuple[list[Verdict], float]:
    """All of one family's studies in one process, which compiles their programs once."""
    (family, seeds), began, verdicts = work, time.process_time(), []
    for seed in seeds:
        try:
            verdicts.append(judge(family, seed, dearer_for(seed, every)))
        except Exception:
            verdicts.append(Verdict(family, seed, {"study": "error"}, needless=[traceback.format_exc(-3)]))
    return verdicts, time.process_time() - began


def main() -> bool:
    """Whether anything was found."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--family", default=".*", help="only the families whose names match this expression")
    parser.add_argument("--every", type=int, default=30, help="studies for each dearer output; 0 for none")
    options = parser.parse_args()
    names = [name for name in FAMILIES if re.fullmatch(options.family, name)]
    seeds = range(options.first, options.first + options.count)
    works = [
        (name, own)
        for i, name in enumerate(names)
        if (own := seeds[(i - seeds.start) % len(names) :: len(names)])
    ]
    totals: Counter[str] = Counter()
    # Fresh processes now and then, since compiled programs pile up.
    with multiprocessing.get_context("spawn").Pool(options.processes, maxtasksperchild=20) as pool:
        for verdicts, seconds in pool.imap_unordered(partial(run_family, options.every), works):
            tally = Counter(f"{kind} {status}" for v in verdicts for kind, status in v.statuses.items())
            tally.update("not ordinary" for verdict in verdicts if not verdict.is_ordinary)
            print(
                f"{verdicts[0].family} ({seconds:.1f} s): "
                + ", ".join(f"{n} {what}" for what, n in sorted(tally.items()))
            )
            for verdict in verdicts:
                for label, faults in ("WRONG", verdict.wrong), ("NEEDLESS", verdict.needless):
                    totals[label] += bool(faults)
                    for fault in faults:
                        print(f"  {label} {verdict.family}, seed {verdict.seed}: {fault}")
            totals.update(tally, seconds=round(seconds))
            sys.stdout.flush()
    wrong, needless, spent = (totals.pop(key, 0) for key in ("WRONG", "NEEDLESS", "seconds"))
    print(*(f"{number} {what}" for what, number in sorted(totals.items())), sep=", ")
    print(
        f"{options.count} studies in {spent} processor seconds: {wrong} with a wrong number and no warning,"
    )
    print(f"and {needless} with an error, or with a warning though the study is ordinary.")
    return bool(wrong or needless)


if __name__ == "__main__":
    sys.exit(main())
