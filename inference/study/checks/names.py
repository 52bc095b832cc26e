"""Whether each name can be used as it is declared, and each name in a formula is declared."""

import re
import unicodedata
from collections.abc import Collection, Iterator

from inference.errors import FormulaError, Problem, closest, nearest
from inference.formula.functions import BUILTINS, check_call, usage
from inference.formula.tree import WORD, Call, names, walk
from inference.study.data.entries import CONSTANTS, Entries
from inference.study.document import KeyPath
from inference.study.formulas import BARE_PRIORS, NAMED_STATISTICS, ParsedFormulas, ParsedHypothesis, Use
from inference.study.ode import state_names
from inference.study.source import Source, dotted, mapping
from inference.study.validation import Unavailable

RESERVED_WORDS = ("and", "or", "not", "None", "inf")
FOLDER_NAME = re.compile(r"\w([\w .+-]*[\w+-])?")
# What else the results folder holds, and the names that Windows keeps for devices.
RESERVED_FOLDERS = re.compile(
    r"summary\.csv|report\.html|provenance\.json|results\.(tex|md)|(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?"
)


def declared_names(source: Source, formulas: ParsedFormulas, tables: Collection[str]) -> Iterator[Problem]:
    paths: list[KeyPath] = [(key, name) for key in ("data", "parameters") for name in source.section(key)]
    paths += [use.path for use in formulas.uses if use.role == "define"]
    paths += [("ode", "states", name) for name in state_names(source)]
    owners: dict[str, str] = {}
    for path in paths:
        section, name = str(path[-2]), str(path[-1])
        if (not re.fullmatch(WORD, name) or name in RESERVED_WORDS) and path not in source.origins:
            usable = re.sub(r"\W+", "_", name).strip("_")
            usable = usable if re.fullmatch(WORD, usable) and usable != name else f"x_{usable}"
            remedy = f"Use letters, digits and `_`, starting with a letter, as in `{usable}`."
            yield source.problem(path, f"`{name}` cannot be a name in formulas.", remedy)
        elif not (section == "data" and name in tables) and owners.setdefault(name, section) != section:
            cause = f"`{name}` is under both `{owners[name]}` and `{section}`."
            yield source.problem(path, cause, "Rename or remove one of them.")


def hypothesis_names(source: Source) -> Iterator[Problem]:
    for name in source.section("hypotheses"):
        if name == "full":
            cause = "`full` is the name of the unchanged study."
        elif name.lower() in ("null", "~", ""):
            cause = f"A hypothesis cannot be named `{name}`: as a value, YAML reads that as nothing."
        elif "/" in name:
            cause = f"A hypothesis cannot be named `{name}`: `/` joins the two of a Bayes factor."
        else:
            continue
        yield source.problem(("hypotheses", name), cause, "Give it another name, such as `no_effect`.")


def output_names(source: Source) -> Iterator[Problem]:
    folders: dict[str, str] = {}
    for name in source.section("outputs"):
        path, folder = ("outputs", name), unicodedata.normalize("NFKC", name).casefold()
        if not FOLDER_NAME.fullmatch(name) or len(name.encode()) > 100:
            cause = f"The output name `{name[:100]}` cannot be the name of its folder."
            yield source.problem(
                path, cause, "Use up to 100 letters, digits, `_` and `-`, starting with a letter."
            )
        elif RESERVED_FOLDERS.fullmatch(folder):
            yield source.problem(
                path, f"The name `{name}` is taken in the results folder.", "Rename the output."
            )
        elif folders.setdefault(folder, name) != name:
            cause = f"The outputs `{folders[folder]}` and `{name}` differ only in case, as folders may not."
            yield source.problem(path, cause, "Rename one of them.")


def calls(source: Source, formulas: ParsedFormulas, functions: Collection[str]) -> Iterator[Problem]:
    for use in formulas.uses:
        for node in walk(use.node) if use.role != "number" else ():
            if not isinstance(node, Call) or (use.role == "priors" and is_open_density(node)):
                continue
            try:
                check_call(node, functions)
            except FormulaError as error:
                is_bare = use.role == "priors" and node.function in BARE_PRIORS and not node.arguments
                remedy = f"Write `{node.function}` alone." if is_bare else error.remedy
                yield source.problem(use.path, f"`{dotted(use.path)}`: {error.cause}", remedy)


def is_open_density(node: Call) -> bool:
    return node.function == "density" and len(node.arguments) == 1 and not node.keywords


def unknown_names(
    entries: Entries, hypothesis: ParsedHypothesis, known: Collection[str]
) -> Iterator[tuple[Problem, str | None]]:
    """Each with the name that may have been meant."""
    source = entries.source
    unknown = {name for use in hypothesis.roots for name in hypothesis.free(use.node) if name not in known}
    unknown -= set(CONSTANTS)
    if not unknown:
        return
    declared = (*source.section("parameters"), *hypothesis.lines["define"])
    for use in {use.path: use for use in (*hypothesis.lines["define"].values(), *hypothesis.roots)}.values():
        for name in names(use.node) if use.role != "state" else ():
            others = (*declared, *words(use))
            if name in unknown and not isinstance(slip := entries.unknown(name, others), Unavailable):
                meant = closest(name, entries.alternatives(name, others))
                is_call = meant is None and name in BUILTINS and use.role in ("model", "priors")
                remedy = f"If the function is meant, write {usage(name)}." if is_call else slip.remedy
                yield source.problem(use.path, f"`{dotted(use.path)}`: {slip.cause}", remedy), meant


def words(use: Use) -> tuple[str, ...]:
    return BARE_PRIORS if use.role == "priors" else NAMED_STATISTICS if use.role == "statistic" else ()


def unused_parameters(
    source: Source, formulas: ParsedFormulas, suggestions: Collection[str]
) -> Iterator[Problem]:
    """Less those that are already suggested for a misspelt name, or that a definition so suggested reads."""
    used: set[str] = set()
    for hypothesis in formulas.hypotheses.values():
        model = hypothesis.lines["model"]
        read = set(model).union(*(hypothesis.free(use.node) for use in model.values()))
        # A parameter that the data do not bear on may still carry its prior, or its value, into a definition.
        settled = {
            n for n, keys in source.section("parameters").items() if mapping(keys).get("fixed") is not None
        }
        priors: dict[str, list[Use]] = {}
        for key, prior in hypothesis.lines["priors"].items():
            priors.setdefault(key.partition("[")[0], []).append(prior)
        read |= (settled | set(priors)) & set().union(*hypothesis.leaves.values())
        read = read.union(*(leaves for name, leaves in hypothesis.leaves.items() if name in suggestions))
        pending = list(read)
        while pending:
            for prior in priors.get(pending.pop(), ()):
                pending += (new := hypothesis.free(prior.node) - read)
                read |= new
        used |= read
    for name in source.section("parameters"):
        if name not in used and name not in suggestions:
            cause = f"The parameter `{name}` is not used in the model."
            yield source.problem(("parameters", name), cause, "Use it in a line of `model`, or remove it.")


def unused_definitions(source: Source, formulas: ParsedFormulas) -> Iterator[Problem]:
    """A hypothesis that misspells the definition it means to replace would change nothing."""
    read = formulas.named | formulas.asked
    for use in formulas.uses:
        if use.role == "define" and use.path[0] != "define" and (name := str(use.path[-1])) not in read:
            remedy = nearest(name, source.section("define")) or "Use it, or remove it."
            yield source.problem(
                use.path, f"Nothing reads `{name}`, so defining it here has no effect.", remedy
            )


def unused_changes(
    source: Source, formulas: ParsedFormulas, read_by_data: Collection[str]
) -> Iterator[Problem]:
    """A change to a misspelt name would add a value that nothing reads."""
    added = [path for path in source.added if path[0] in ("data", "define") and len(path) > 1]
    if not added:
        return
    read = {*formulas.wanted, *formulas.asked, *formulas.named, *read_by_data}
    read = {re.split(r"[.\[]", name)[0] for name in read}
    for section, name in dict.fromkeys((str(path[0]), str(path[1])) for path in added if len(path) == 2):
        if name not in read and name in source.section(section):
            remedy = nearest(name, set(source.section(section)) - {name}) or "Check its name."
            yield source.problem(
                (section, name), f"There is no `{name}` under `{section}` to change.", remedy
            )
