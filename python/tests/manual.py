"""Finding the commands and the Python in README.md and docs/."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Any other block, fenced or indented, is taken for commands.
NOT_COMMANDS = ("json", "rust", "text", "toml")
PROGRAMS = r"graphmill|mpiexec|python3?|torchrun|cargo|pip|sbatch|srun|[\w.]*/[\w./]+"
CODE = re.compile(
    r"^```(?P<language>\w*)(,\w+)*\n(?P<fenced>(?s:.*?))^```$"
    r"|(?<=\n\n)(?P<indented>(?: {4}.*\n|\n(?= {4}))+)"
    r"|`(?P<inline>[^`]+)`",
    re.MULTILINE,
)


def code_of(text):
    """Yield ("shell", line), ("python", block) and so on, in the order of the page."""
    for found in CODE.finditer(text):
        language, block = found["language"], found["fenced"] or found["indented"]
        if found["inline"]:
            # Within a sentence, a word alone is a name.
            if re.match(rf"({PROGRAMS})\s", found["inline"]):
                yield "shell", " ".join(found["inline"].split())
        elif language in ("python", *NOT_COMMANDS):
            yield language, block
        elif "─▶" not in block:
            lines = re.split(r"\n|&&", block.replace("\\\n", " "))
            yield from (("shell", it.strip()) for it in lines if shlex.split(it, comments=True))


def words_of(line):
    """The variables that a line sets, and its words, without a comment or a redirection."""
    words, variables = shlex.split(line, comments=True), {}
    while re.match(r"[A-Z_]+=", words[0]):
        name, value = words.pop(0).split("=", 1)
        variables[name] = value
    return variables, words[:-2] if words[-2:-1] == [">"] else words


def links_of(text):
    """The file and the heading of each link within the repository. Either may be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE.sub("", text))


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]
