from shortcut_fixtures import without_a_new_search, without_content  # noqa: F401
from time_savers import no_charts, no_guesses  # noqa: F401
