"""The plugin's steps."""

from plugin import Again, Round, step

PARTY = {
    "type": "object",
    "properties": {
        "names": {"type": "array", "items": {"type": "string"}},
        "gap_ms": {"type": "integer", "minimum": 0},
    },
    "required": ["names"],
    "additionalProperties": False,
}


@step(PARTY)
def greet(this: Round) -> Again | int:
    """Greets each guest in a file, and returns how many there were."""
    names: list[str] = this.input["names"]
    greeted: int = this.state or 0
    if greeted == len(names):
        return greeted
    this.imports.files.append("out", "greetings.txt", f"Hello, {names[greeted]}!\n".encode())
    # This ends the round. The count is saved, and the next round gets it.
    return Again(greeted + 1, after_ms=this.input.get("gap_ms"))
