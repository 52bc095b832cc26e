"""RooFit's toys for `benchmarks.workspaces`: `python roofit.py WORKSPACE.root COUNT`, with ROOT's own Python.

It prints the statistic of the real data, and the seconds for one toy's two fits on the fastest back end.
"""

import json
import sys
import time

import ROOT


def main(path, count):
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    file = ROOT.TFile(path)
    workspace = file["combined"]
    config, real = workspace["ModelConfig"], workspace["obsData"]
    pdf, auxiliary, poi = (
        config.GetPdf(),
        config.GetGlobalObservables(),
        config.GetParametersOfInterest().first(),
    )
    parameters = pdf.getParameters(real)
    start, found = parameters.snapshot(), []
    for backend in ("cpu", "codegen"):
        parameters.assign(start)
        nll = pdf.createNLL(real, GlobalObservables=auxiliary, EvalBackend=backend)
        minimiser = ROOT.RooMinimizer(nll)
        minimiser.setPrintLevel(-1)
        minimiser.setStrategy(0)

        def lowest(is_held, nll=nll, minimiser=minimiser):
            poi.setVal(1)
            poi.setConstant(is_held)
            minimiser.minimize("Minuit2")
            return nll.getVal()

        statistic = -2 * (lowest(False) - lowest(True))
        truth, seconds = parameters.snapshot(), 0.0
        for _ in range(count):
            parameters.assign(truth)
            toy = pdf.generate(config.GetObservables(), Extended=True, AllBinned=True)
            auxiliary.assign(pdf.generateSimGlobal(auxiliary, 1).get(0))
            # Drawing is left out of the time, in RooFit's favour.
            began = time.perf_counter()
            nll.setData(toy)
            lowest(True), lowest(False)
            seconds += time.perf_counter() - began
        found.append((seconds / count, statistic, backend))
    print(json.dumps(dict(zip(("seconds", "answer", "backend"), min(found), strict=True))))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
