"""Finds a user's own code: in a module, in a file, or at an entry point."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any

from tapelaws.backends.foreign import described
from tapelaws.formats.files import is_there
from tapelaws.model.refusals import InvalidArgument, Unavailable, nearest, no_such

ENTRY_POINTS = "tapelaws.backends"


def users_own(name: str, ours: Sequence[str]) -> Any:
    """What the name leads to may be a backend, or a class or function that makes one."""
    plugged = entry_points(group=ENTRY_POINTS)
    module, _, attribute = name.rpartition(":")
    if not (module and attribute) and name not in plugged.names:
        unknown = no_such("backend", name.partition("@")[0], [*ours, *plugged.names])
        is_a_file = is_there(Path(name.removesuffix(".py") + ".py"))
        raise InvalidArgument(
            f"name the backend inside {name} too, as in {name}:backend" if is_a_file else unknown
        )
    try:
        found = plugged[name].load() if name in plugged.names else attrgetter(attribute)(_imported(module))
        if isinstance(found, type) or (callable(found) and not hasattr(found, "hello")):
            found = found()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        meant = _meant(error, module, attribute)
        guess = f"; did you mean {meant!r}?" if meant else ""
        raise Unavailable(f"cannot load the backend {name}: {described(error)}{guess}") from None
    if not (hasattr(found, "hello") and hasattr(found, "run")):
        raise InvalidArgument(f"{name} is no backend: it needs the methods hello() and run(case)")
    return found


def load_extensions(modules: Sequence[str]) -> None:
    """Each may register ops and laws. One that is loaded already is left alone."""
    for module in modules:
        try:
            _imported(module)
        except (Exception, SystemExit) as error:
            is_a_path = (
                isinstance(error, ModuleNotFoundError) and "/" in module and not module.endswith(".py")
            )
            hint = "; the name of a file must end in .py" * is_a_path
            raise InvalidArgument(f"cannot load {module}: {described(error)}{hint}") from None


def _meant(error: BaseException, module: str, attribute: str) -> str | None:
    """The name with its misspelt half fixed, if the error is about either half."""
    if isinstance(error, ModuleNotFoundError) and error.name == module:
        meant = nearest(module, ["mutant", *(found.name for found in pkgutil.iter_modules(["."]))])
        return meant and f"{meant}:{attribute}"
    if isinstance(error, AttributeError) and error.name == attribute:
        meant = nearest(attribute, dir(error.obj))
        return meant and f"{module}:{meant}"
    return None


def _imported(module: str) -> Any:
    """From the current folder too, as `python -m` would; or by the path of its file."""
    if module.endswith(".py"):
        return _from_file(Path(module).absolute())
    _import_first_from(Path.cwd())
    return importlib.import_module(module)


def _from_file(path: Path) -> Any:
    """Under its usual name, by which its neighbours import it, unless that name means another module."""
    _import_first_from(path.parent)
    if path.is_file() and "." not in path.stem:
        usual = importlib.import_module(path.stem)
        if Path(getattr(usual, "__file__", None) or "").resolve() == path.resolve():
            return usual
    if str(path) in sys.modules:
        return sys.modules[str(path)]
    spec = spec_from_file_location(str(path), path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module


def _import_first_from(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
