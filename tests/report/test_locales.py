"""The message catalogs."""

from string import Formatter

from crack_tf.report.locales import load_catalog, translate


def get_placeholders(message):
    return {name for _, name, _, _ in Formatter().parse(message) if name}


def test_translations_keep_their_placeholders():
    catalog = load_catalog("zh")
    assert len(catalog) > 100
    assert [key for key in catalog if get_placeholders(key) != get_placeholders(catalog[key])] == []


def test_unknown_message_and_values_are_not_interpreted():
    assert translate("{a} is not in the catalog", "zh") == "{a} is not in the catalog"
    assert translate("{title}: {value}", "zh", title="{value}", value=1) == "{value}：1"
