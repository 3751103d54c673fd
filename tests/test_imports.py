from graphlib import TopologicalSorter

import grimp


def test_no_import_goes_in_a_circle_even_inside_a_function_or_for_types():
    graph = grimp.build_graph("heatproof", cache_dir=None)
    # The package itself holds the version, and imports its public names only on first use.
    modules = graph.modules - {"heatproof"}
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert set(TopologicalSorter(imports).static_order()) >= modules
