from pathlib import Path

from docs.generator.pages import pages

for name, text in pages().items():
    (Path(__file__).parents[1] / "reference" / name).write_text(text, encoding="utf-8")
