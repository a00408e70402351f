from pathlib import Path

from scripts.reference import pages

for name, text in pages().items():
    Path(name).write_text(text)
