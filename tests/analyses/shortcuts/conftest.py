from shortcut_fixtures import without_a_new_search, without_content, without_guessing  # noqa: F401
