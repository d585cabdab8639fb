"""Pretrained models as ONNX cases: fetched by name, exported by PyTorch, and run by ONNX Runtime on real inputs.

A case is named MODEL.FORM. The form is "published" for a model that comes as ONNX, and otherwise the exporter,
"dynamo" or "script". Each data set of a case has other sizes.
"""

# mypy: disable-error-code="import-not-found"

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Feed = dict[str, Any]  # NumPy arrays by input name

TEXT = (
    "The lighthouse keeper climbed the stairs at dusk, as she had every evening for nineteen years. A storm was "
    "coming in from the west, and the fishing boats had not yet returned. She trimmed the wick, wiped the salt from "
    "the lenses, and wrote the wind and the pressure in her log. Far below, the harbour bell began to ring. "
)


@dataclass
class Source:
    feeds: list[Feed]  # the export traces the last, whose sizes must not be 0 or 1
    module: Any = None  # or else `file` is the model
    file: Path | None = None
    axes: dict[str, dict[int, str]] = field(default_factory=dict)


def tokens(name: str, batch: int, length: int, inputs: list[str]) -> Feed:
    """Rows after the first end early, so that the mask matters."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = [TEXT * 8] + [" ".join(TEXT.split()[row:][: length // 2]) for row in range(1, batch)]
    coded = tokenizer(texts, max_length=length, truncation=True, padding="max_length", return_tensors="np")
    return {key: coded[key].astype(np.int64) for key in inputs}


def portrait() -> Any:
    """Grace Hopper, as Matplotlib ships her."""
    from matplotlib import cbook
    from PIL import Image

    return Image.open(cbook.get_sample_data("grace_hopper.jpg")).convert("RGB")


def photographs(batch: int) -> Any:
    """Shifted crops of the portrait, scaled as for ImageNet."""
    image = portrait().resize((256, 300))
    crops = np.stack([np.asarray(image)[16 * k :][:224, 16:240] for k in range(batch)])
    scaled = (crops / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)


def wrap(model: Any, forward: Callable[..., Any]) -> Any:
    """A module that takes and gives plain tensors."""
    import torch

    module = torch.nn.Module()
    module.model = model
    module.forward = forward
    return module.eval()


def text_axes(inputs: list[str]) -> dict[str, dict[int, str]]:
    return {key: {0: "batch_size", 1: "sequence_length"} for key in inputs}


def published(name: str) -> Source:
    from huggingface_hub import hf_hub_download

    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    sizes = [(1, 128), (1, 16), (1, 384), (3, 37)]
    tokenizer = "sentence-transformers/" + name.split("/")[1]
    return Source([tokens(tokenizer, *size, inputs) for size in sizes],
                  file=Path(hf_hub_download(name, "onnx/model.onnx")))


def text_model(name: str, kind: str = "AutoModel") -> Source:
    import transformers

    model = getattr(transformers, kind).from_pretrained(name)
    model.config.use_cache = False
    inputs = ["input_ids", "attention_mask"]
    module = wrap(model, lambda input_ids, attention_mask: model(input_ids, attention_mask=attention_mask)[0])
    return Source([tokens(name, *size, inputs) for size in [(1, 128), (1, 5), (3, 37)]], module, axes=text_axes(inputs))


def language_model(name: str) -> Source:
    return text_model(name, "AutoModelForCausalLM")


def cached_language_model(name: str) -> Source:
    """One step of generation. `past` alternates between a layer's keys and its values."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    layers = model.config.num_hidden_layers

    def halves(cache: Any) -> list[Any]:
        return [half for layer in cache.layers for half in (layer.keys, layer.values)]

    def step(input_ids: Any, attention_mask: Any, *past: Any) -> Any:
        cache = DynamicCache(config=model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        result = model(input_ids, attention_mask=attention_mask, past_key_values=cache)
        return result.logits, *halves(result.past_key_values)

    def feed(batch: int, old: int, new: int) -> Feed:
        whole = tokens(name, batch, old + new, ["input_ids", "attention_mask"])
        with torch.no_grad():
            cache = halves(model(torch.from_numpy(whole["input_ids"])).past_key_values)
        past = {f"past_{k}": half[:, :, :old].contiguous().numpy() for k, half in enumerate(cache)}
        return whole | {"input_ids": whole["input_ids"][:, old:].copy()} | past

    axes = text_axes(["input_ids"]) | {"attention_mask": {0: "batch_size", 1: "total_length"}}
    axes |= {f"past_{k}": {0: "batch_size", 2: "past_length"} for k in range(2 * layers)}
    return Source([feed(1, 63, 1), feed(1, 0, 9), feed(2, 11, 3)], wrap(model, step), axes=axes)


def translator(name: str) -> Source:
    from transformers import AutoModelForSeq2SeqLM

    model = AutoModelForSeq2SeqLM.from_pretrained(name, use_cache=False)
    inputs = ["input_ids", "attention_mask"]
    feeds = [tokens(name, batch, source, inputs) | {"target": tokens(name, batch, target, inputs)["input_ids"]}
             for batch, source, target in [(1, 64, 32), (3, 37, 11)]]
    module = wrap(model, lambda input_ids, attention_mask, target: model(
        input_ids, attention_mask=attention_mask, decoder_input_ids=target).logits)
    return Source(feeds, module, axes=text_axes(inputs) | {"target": {0: "batch_size", 1: "target_length"}})


def image_source(module: Any) -> Source:
    return Source([{"image": photographs(batch)} for batch in (1, 3)], module, axes={"image": {0: "batch_size"}})


def timm_model(name: str) -> Source:
    import timm

    return image_source(timm.create_model(f"hf_hub:{name}", pretrained=True).eval())


def vision_model(name: str) -> Source:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(name)
    return image_source(wrap(model, lambda image: model(image).last_hidden_state))


def speech_model(name: str) -> Source:
    """The input is a rising tone, at 16 kHz."""
    from transformers import AutoModelForCTC

    model = AutoModelForCTC.from_pretrained(name)
    feeds = [{"sound": np.sin(np.arange(batch * length) ** 1.5 / 1000).reshape(batch, length).astype(np.float32)}
             for batch, length in [(1, 32000), (2, 5003)]]
    return Source(feeds, wrap(model, lambda sound: model(sound).logits), axes={"sound": {0: "batch_size", 1: "samples"}})


MODELS: dict[str, tuple[Callable[[str], Source], str]] = {
    "minilm": (published, "Xenova/all-MiniLM-L6-v2"),
    "resnet18": (timm_model, "timm/resnet18.a1_in1k"),
    "distilgpt2": (language_model, "distilbert/distilgpt2"),
    "distilgpt2_cached": (cached_language_model, "distilbert/distilgpt2"),
    "smollm2_cached": (cached_language_model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "distilbert": (text_model, "distilbert/distilbert-base-uncased"),
    "e5": (text_model, "intfloat/e5-small-v2"),
    "mpnet": (text_model, "sentence-transformers/all-mpnet-base-v2"),
    "roberta": (text_model, "FacebookAI/roberta-base"),
    "t5": (translator, "google-t5/t5-small"),
    "resnet50": (vision_model, "microsoft/resnet-50"),
    "dinov2": (vision_model, "facebook/dinov2-small"),
    "vit": (vision_model, "google/vit-base-patch16-224"),
    "wav2vec2": (speech_model, "facebook/wav2vec2-base-960h"),
}
CASES = [f"{model}.{form}" for model, (load, _) in MODELS.items()
         for form in (["published"] if load is published else ["dynamo", "script"])]
CASES.remove("dinov2.script")  # ONNX Runtime refuses its Resize


def export(source: Source, form: str, path: Path) -> None:
    import torch

    feed = source.feeds[-1]
    arguments = tuple(torch.from_numpy(array) for array in feed.values())
    options: dict[str, Any] = {"dynamo": False, "dynamic_axes": source.axes}
    if form == "dynamo":
        shapes = torch.export.ShapesCollection()
        for key, argument in zip(feed, arguments, strict=True):
            shapes[argument] = dict.fromkeys(source.axes[key], torch.export.Dim.DYNAMIC)
        options = {"dynamo": True, "dynamic_shapes": shapes.dynamic_shapes(source.module, arguments), "verbose": False}
    with torch.no_grad():
        torch.onnx.export(source.module, arguments, path, input_names=list(feed), **options)


def session(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def check_export(source: Source, reference: Any) -> None:
    """Two runtimes would agree on a wrong export too."""
    import torch

    feed = source.feeds[0]
    with torch.no_grad():
        result = source.module(*(torch.from_numpy(array) for array in feed.values()))
    expected = result[0] if isinstance(result, tuple) else result
    actual = reference.run(None, {port.name: feed[port.name] for port in reference.get_inputs()})[0]
    np.testing.assert_allclose(actual, expected.numpy(), 1e-2, 1e-2, err_msg="the export differs from PyTorch")


def make_case(name: str, folder: Path) -> None:
    """The folder gets its name only when it is complete."""
    import onnx

    model, form = name.split(".")
    load, hub_name = MODELS[model]
    source = load(hub_name)
    draft = folder.with_name(f".{name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    if source.file:
        shutil.copyfile(source.file, draft / "model.onnx")
    else:
        export(source, form, draft / "model.onnx")

    reference = session(draft / "model.onnx", 1)
    for number, feed in enumerate(source.feeds):
        data = draft / f"test_data_set_{number}"
        data.mkdir()
        inputs = {port.name: feed[port.name] for port in reference.get_inputs()}
        for stem, arrays in ("input", inputs.values()), ("output", reference.run(None, inputs)):
            for k, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{stem}_{k}.pb")
    if source.module:
        check_export(source, reference)
    draft.rename(folder)
