"""Keeps users' text from being run when a CSV file is opened."""


def as_text(cell: str) -> str:
    """Return the cell with a quote in front, if a spreadsheet would take it for a formula."""
    if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")):
        return f"'{cell}"
    return cell
