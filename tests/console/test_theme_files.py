import pytest

from tuirunner.config.theme import COLORS, load_theme, theme_names
from tuirunner.model.errors import BadInput


@pytest.fixture
def mine(tmp_path):
    def load(content):
        (tmp_path / "themes").mkdir(exist_ok=True)
        (tmp_path / "themes/Mine.toml").write_bytes(content.encode())
        return load_theme("mine", str(tmp_path))

    return load


def luminance(colour):
    channels = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    red, green, blue = (
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(one, other):
    darker, lighter = sorted([luminance(one), luminance(other)])
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize(
    ("name", "least"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_every_ink_of_a_bundled_theme_is_legible_on_every_paper(name, least):
    theme = load_theme(name, None)
    papers = ["background", "surface", "cursor"]
    inks = [theme.colors[key] for key in COLORS if key not in (*papers, "border")]
    weak = [
        (ink, paper)
        for ink in (*inks, *theme.projects)
        for paper in papers
        if contrast(ink, theme.colors[paper]) < least
    ]
    assert weak == []


def test_what_a_theme_leaves_out_comes_from_its_base(mine, tmp_path):
    theme = mine('base = "light"\n[colors]\naccent = "#F0A"\n')
    light = load_theme("light", None)
    assert theme == light._replace(name="mine", colors={**light.colors, "accent": "#ff00aa"})
    assert mine("dark = false").colors == light.colors
    assert theme_names(str(tmp_path)) == ["colour-blind", "dark", "high-contrast", "light", "mine"]


def test_a_pale_background_alone_makes_a_light_theme(mine):
    theme = mine('[colors]\nbackground = "#fdf6e3"')
    assert (theme.dark, theme.colors["text"]) == (False, load_theme("light", None).colors["text"])
    assert mine('base = "light"\n[colors]\nbackground = "#002b36"').dark


def test_a_theme_as_people_save_it(mine):
    typed = mine('\ufeffDark = "yes"\r\n\r\n[Colours]\r\nAccent = " FF00AA "\r\n')
    assert typed == mine('dark = true\n[colors]\naccent = "#ff00aa"\n')


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('[colors]\naccent = "blueish"', "colors.accent: 'blueish' is not a colour"),
        ('[colors]\nacent = "#fff"', "did you mean 'accent'"),
        ("[colors]\naccent = #fff", "line 2: accent"),
        ('colors = "red"', "expected a \\[colors\\] table"),
        ("projects = []", "projects: needs at least one"),
        ('base = "drak"', "did you mean 'dark'"),
    ],
)
def test_a_bad_theme_names_its_file_and_fault(mine, content, fault):
    with pytest.raises(BadInput, match=f"Mine.toml.*{fault}"):
        mine(content)
