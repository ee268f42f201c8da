"""The page's controls. Pictures travel inside its text, so that no file is ever written or served."""

import base64
import html
from collections.abc import Iterator
from typing import Any

import gradio as gr
import torch.nn.functional as F
from torch import Tensor

from ...config.fields import MAX_SEED
from ...errors import InputError
from ...storage.png import png_bytes
from ..mixing import coarse_layers
from .views import View, Views

_THUMBNAIL_SIDE = 128
_MOST_DIRECTIONS = 64

CSS = """
#picture img, #sheet img {
    margin: 0; image-rendering: pixelated;
    background: repeating-conic-gradient(#ddd 0 25%, #fff 0 50%) 0 0 / 16px 16px;
}
#picture figure { display: flex; flex-direction: column; align-items: center; gap: 10px; margin: 0; }
#picture img { width: min(100%, calc(56vh * var(--aspect))); }
#picture a {
    padding: 6px 18px; border-radius: 6px; text-decoration: none;
    color: var(--button-primary-text-color); background: var(--button-primary-background-fill);
}
#sheet nav { display: grid; grid-template-columns: repeat(auto-fit, minmax(56px, 1fr)); gap: 6px; }
#sheet button { margin: 0; padding: 0; background: none; font-size: 12px; }
#sheet img { width: 100%; max-width: 128px; margin: auto; image-rendering: auto; }
#sheet button[aria-current=true] img { outline: 3px solid var(--color-accent); }
"""
_PICK_A_SEED = """
element.addEventListener('click', event => {
    const button = event.target.closest('button');
    if (button) trigger('select', {seed: Number(button.value)});
});
"""


def _text(words: object) -> str:
    """Gradio reads an HTML value as a template, so braces and the like are escaped too."""
    return html.escape(str(words)).translate({ord(sign): f"&#{ord(sign)};" for sign in "{}$`\\"})


def _address(picture: Tensor) -> str:
    return "data:image/png;base64," + base64.b64encode(png_bytes(picture)).decode()


def _figure(picture: Tensor, name: str) -> str:
    address, (_, height, width) = _address(picture), picture.shape
    return (
        f'<figure style="--aspect: {width / height}"><img src="{address}" alt="{_text(name)}">'
        f'<a href="{address}" download="{_text(name)}">Save the picture</a></figure>'
    )


def _thumbnail(seed: int, picture: Tensor, is_current: bool) -> str:
    if (factor := min(max(picture.shape[1:]) // _THUMBNAIL_SIDE, *picture.shape[1:])) > 1:
        picture = F.avg_pool2d(picture.float(), factor).round().byte()
    return (
        f'<button value="{seed}" aria-label="Show {seed}" aria-current="{str(is_current).lower()}">'
        f'<img src="{_address(picture)}" alt="">{seed}</button>'
    )


def _label_control(views: Views) -> Any:
    labelling, label = views.first.labelling, views.first_label
    if not labelling.width:
        return gr.State(None)
    if labelling.kind == "vectors" or (label and label.number is None):
        text = ", ".join(map(str, label.values)) if label else ""
        return gr.Textbox(text and f"[{text}]", label=f"Label: {labelling.width} number(s)")
    names = labelling.names or [""] * labelling.width
    choices = [(f"{number}: {name}" if name else str(number), number) for number, name in enumerate(names)]
    return gr.Dropdown(choices, value=label.number if label else 0, label="Class")


def _style_controls(views: Views) -> list[Any]:
    """Return the controls for the last fields of a View, which a network without styles does not get."""
    if not views.first.has_styles:
        gr.HTML("This network has no styles to mix or move: it is not a StyleGAN2.")
        return []
    G = views.first.G
    with gr.Group():
        mix_seed = gr.Textbox(label="Mix with seed", placeholder="none", max_lines=1)
        first = gr.Slider(0, G.num_ws - 1, 0, step=1, precision=0, label="From layer")
        last = gr.Slider(0, G.num_ws - 1, coarse_layers(G.num_ws)[-1], step=1, precision=0, label="To layer")
    with gr.Group():
        direction = gr.Dropdown(list(range(min(G.w_dim, _MOST_DIRECTIONS))), value=0, label="Direction")
        distance = gr.Slider(-4, 4, 0, step=0.1, label="Distance, in standard deviations")
    return [mix_seed, first, last, direction, distance]


def _view(snapshot: int, label: Any, trunc: float, seed: int | None, mix_seed: str = "", *rest: Any) -> View:
    if mix_seed.strip() and not (mix_seed.strip().isdecimal() and len(mix_seed) < 20):
        raise InputError("The seed to mix with is a whole number, or nothing.")
    return View(snapshot, label, trunc, seed, int(mix_seed) if mix_seed.strip() else None, *rest)


def build_page(views: Views) -> gr.Blocks:
    def show(*values: Any) -> Iterator[tuple[Any, Any]]:
        try:
            view = _view(*values)
            yield _figure(views.picture(view), views.file_name(view)), gr.skip()  # the sheet may take a while
            thumbnails = [_thumbnail(seed, image, seed == view.seed) for seed, image in views.sheet(view).items()]
        except InputError as error:
            yield f'<p role="alert">{_text(error)}</p>', ""
        else:
            yield gr.skip(), f"<nav>{''.join(thumbnails)}</nav>"

    def picked(event: gr.EventData) -> int:
        return int(event.seed)

    with gr.Blocks(title="stylegan2ada-bmc explore", analytics_enabled=False, fill_width=True) as page:
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                with gr.Group():
                    files = [(file.name.removesuffix(".safetensors"), at) for at, file in enumerate(views.files)]
                    snapshot = gr.Dropdown(files, value=views.start, label="Snapshot")
                    with gr.Row():
                        seed = gr.Number(0, label="Seed", precision=0, min_width=80)
                        label = _label_control(views)
                    trunc = gr.Slider(-1, 2, 1, step=0.05, label="Truncation")
                controls = [snapshot, label, trunc, seed, *_style_controls(views)]
            with gr.Column(scale=3):
                gr.HTML(f"<h2>{_text(views.title)}</h2>")
                picture = gr.HTML(elem_id="picture")
                sheet = gr.HTML(elem_id="sheet", js_on_load=_PICK_A_SEED)
                with gr.Row():
                    back, on = gr.Button("Earlier seeds", size="sm"), gr.Button("Later seeds", size="sm")
        quietly: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
        changes = [page.load, *(control.change for control in controls)]
        gr.on(changes, show, controls, [picture, sheet], trigger_mode="always_last", concurrency_limit=1, **quietly)
        sheet.select(picked, None, seed, **quietly)
        back.click(lambda now: max((now or 0) - views.sheet_size, 0), seed, seed, **quietly)
        on.click(lambda now: min((now or 0) + views.sheet_size, MAX_SEED), seed, seed, **quietly)
    return page
