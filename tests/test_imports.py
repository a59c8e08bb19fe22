import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    """import-linter compares siblings only, so it misses a circle through an `__init__.py`."""
    graph = grimp.build_graph("trenches", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("trenches.errors") < order.index("trenches.cli")
