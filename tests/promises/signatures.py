"""The public interface as plain data, and the changes to it that would break a program."""

import inspect

import tml

MODULES = [tml, *filter(inspect.ismodule, (getattr(tml, name) for name in tml.__all__))]
OBJECTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def parameters(function):
    """Each parameter as "name KIND", with "=default" behind it if it has one."""
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f"={p.default!r}")
        for p in inspect.signature(function).parameters.values()
    ]


def interface():
    """Each public name with its parameters. A property has none."""
    found = {}
    for path, public in OBJECTS.items():
        found[path] = parameters(public)
        if inspect.isclass(public):
            found[f"{path} in {public.__module__}"] = []  # Pickles name the module.
            found |= {f"{path}.{member}": own for member, own in _members(public)}
    return found


def _members(cls):
    """Those that this library writes. What scikit-learn adds changes with its version."""
    for name, member in inspect.getmembers(cls):
        function = inspect.unwrap(member.fget if isinstance(member, property) else member)
        is_ours = inspect.isfunction(function) and function.__module__.split(".")[0] == tml.__name__
        if is_ours and (not name.startswith("_") or name == "__call__"):
            yield name, [] if isinstance(member, property) else parameters(member)


def breaks(released, current):
    """What a program written against `released` would miss in `current`."""
    for name, old in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        # A parameter may gain a default.
        new = [bare if (bare := p.split("=")[0]) in old else p for p in current[name]]
        positional = [p for p in old if p.split()[1].startswith(POSITIONAL)]
        if new[: len(positional)] != positional or not set(old) <= set(new):
            yield f"{name} took {old}, and now takes {new}"
        elif required := [p for p in new if p not in old and "=" not in p and " VAR_" not in p]:
            yield f"{name} now requires {required}"
