"""A posterior's draws as NetCDF, in ArviZ's layout."""

from pathlib import Path

import numpy as np

from inference.records import Draws

GROUPS = ("posterior", "sample_stats", "log_prior", "log_likelihood")


def write_draws(path: Path, draws: Draws) -> None:
    import h5netcdf
    import h5py

    groups = {name: getattr(draws, name) for name in GROUPS}
    # No other process has this file, and HDF5 fails where the file system has no locks.
    with h5netcdf.File(path, "w", locking=False) as file:
        for title, variables in groups.items():
            if not variables:
                continue
            group = file.create_group(title)
            group.attrs["inference_library"] = "inference"
            for name, values in variables.items():
                array = np.asarray(values)
                axes = _axes(name, array.shape, draws)
                axes["draw"] *= draws.log_likelihood_step if title == "log_likelihood" else 1
                for axis, labels in axes.items():
                    if axis not in group.dimensions:
                        group.dimensions[axis] = len(labels)
                        is_text = labels.dtype.kind in "OUT"
                        kind = h5py.string_dtype() if is_text else labels.dtype
                        group.create_variable(
                            axis, (axis,), kind, data=labels.astype(object) if is_text else labels
                        )
                is_flag = array.dtype == bool
                stored = array.astype(np.int8) if is_flag else array
                variable = group.create_variable(_free(name, ("chain", "draw")), tuple(axes), data=stored)
                if is_flag:
                    # NetCDF has no booleans; this is how xarray marks them.
                    variable.attrs["dtype"] = "bool"


def _axes(name: str, shape: tuple[int, ...], draws: Draws) -> dict[str, np.ndarray]:
    names = ["chain", "draw", *(f"{name}_dim_{number}" for number in range(len(shape) - 2))]
    axes = [(axis, np.arange(length)) for axis, length in zip(names, shape, strict=True)]
    if name in draws.dimensions and len(shape) > 2:
        axis, labels = draws.dimensions[name]
        axes[2] = (_free(axis, ("chain", "draw", *draws.posterior)), np.asarray(labels))
    return dict(axes)


def _free(name: str, taken: tuple[str, ...]) -> str:
    """Variables and dimensions share one set of names, in which a slash would mean a group."""
    return f"{name}_" if name in taken else name.replace("/", "_")
