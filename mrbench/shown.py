"""Lets an object display itself in a notebook, without depending on how."""


class Shown:
    def _repr_html_(self) -> str:
        from mrbench.display.notebook import as_html

        return as_html(self)
