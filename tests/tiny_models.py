"""Vision-language models with few, random weights, saved as transformers folders."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tests import toy

GENERATORS = "idefics3 smolvlm llava llava-mistral llava-qwen2 qwen2_5_vl gemma3 paligemma".split()
MARKS = (
    """
    <pad> <s> </s> <image> <fake_token_around_image> <end_of_utterance> <global-img> <|image_pad|>
    <|video_pad|> <|vision_start|> <|vision_end|> <boi> <eoi> <video>
    """.split()
    + [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
)
# Weights this large make the answer depend on every token, and on the picture.
LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "initializer_range": 0.3,
}
VISION = LAYERS | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
SQUARE = {"size": {"height": 32, "width": 32}}


def tokenizer(**extra):
    pieces = [*MARKS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    backend.add_special_tokens(MARKS)
    ends = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, extra_special_tokens=extra, **ends)


def template(image, start="", end=""):
    return (
        start + "{% for m in messages %}{{ m.role }}: {% for part in m.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% else %}" + image + "{% endif %}"
        "{% endfor %}</s>{% endfor %}{% if add_generation_prompt %}A:" + end + "{% endif %}"
    )


def _generator(kind):
    text = LAYERS | {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    text |= {
        "vocab_size": len(MARKS) + 256,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    mark = MARKS.index
    if kind in ("idefics3", "smolvlm"):
        sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
        processor = hf.Idefics3Processor(
            hf.Idefics3ImageProcessor(**sizes), tokenizer(), 4, template("<image>")
        )
        parts = {"text_config": text | {"model_type": "llama"}, "vision_config": VISION}
        return processor, parts | {"image_token_id": mark("<image>"), "pad_token_id": 0}
    if kind.startswith("llava"):
        pictures = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
        processor = hf.LlavaProcessor(
            pictures,
            tokenizer(),
            8,
            "default",
            template("<image>\n"),
            num_additional_image_tokens=1,
        )
        text["model_type"] = kind.partition("-")[2] or "llama"
        text |= {"sliding_window": 48} if kind == "llava-mistral" else {}
        vision = VISION | {"model_type": "clip_vision_model"}
        return processor, {
            "text_config": text,
            "vision_config": vision,
            "image_token_index": mark("<image>"),
        }
    if kind == "qwen2_5_vl":
        pictures = hf.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 112**2})
        chat = template("<|vision_start|><|image_pad|><|vision_end|>")
        processor = hf.Qwen2_5_VLProcessor(pictures, tokenizer(), hf.Qwen2VLVideoProcessor(), chat)
        text["rope_parameters"] = {
            "rope_type": "default",
            "rope_theta": 1e3,
            "mrope_section": [2, 3, 3],
        }
        vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
        vision |= {"out_hidden_size": 32, "fullatt_block_indexes": [0], "initializer_range": 0.3}
        ids = {
            "image": "<|image_pad|>",
            "video": "<|video_pad|>",
            "vision_start": "<|vision_start|>",
        }
        ids = {f"{name}_token_id": mark(token) for name, token in ids.items()}
        return processor, {"text_config": text, "vision_config": vision, **ids}
    if kind == "gemma3":
        words = tokenizer(image_token="<image>", boi_token="<boi>", eoi_token="<eoi>")
        chat = template("<boi>", start="<s>")
        processor = hf.Gemma3Processor(hf.Gemma3ImageProcessor(**SQUARE), words, chat, 4)
        text |= {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
        ids = {"image": "<image>", "boi": "<boi>", "eoi": "<eoi>"}
        ids = {f"{name}_token_index": mark(token) for name, token in ids.items()}
        return processor, {
            "text_config": text,
            "vision_config": VISION,
            "mm_tokens_per_image": 4,
            **ids,
        }
    pictures = hf.SiglipImageProcessor(**SQUARE)
    pictures.image_seq_length = 16
    processor = hf.PaliGemmaProcessor(pictures, tokenizer(image_token="<image>"))
    text |= {"model_type": "gemma", "vocab_size": len(processor.tokenizer)}
    vision = VISION | {"model_type": "siglip_vision_model", "projection_dim": 32}
    sizes = {"image_token_index": mark("<image>"), "projection_dim": 32, "hidden_size": 32}
    return processor, {"text_config": text, "vision_config": vision, **sizes}


def save(folder, kind):
    """`kind` is one of `GENERATORS`, `blip` or `vilt`."""
    folder.mkdir(parents=True, exist_ok=True)
    if kind in ("blip", "vilt"):
        words = hf.AutoTokenizer.from_pretrained(toy.tiny_bert(folder / "words"))
        text = LAYERS | {"num_attention_heads": 2, "vocab_size": len(words), "pad_token_id": 0}
        torch.manual_seed(0)
    if kind == "blip":
        text |= {"bos_token_id": 2, "sep_token_id": 3, "encoder_hidden_size": 32}
        model = hf.BlipForQuestionAnswering(
            hf.BlipConfig(text_config=text, vision_config=VISION, initializer_range=0.3)
        )
        for weights in model.parameters():
            if weights.ndim > 1:  # the parts' own settings leave some near zero
                torch.nn.init.normal_(weights, std=0.4)
        processor = hf.BlipProcessor(hf.BlipImageProcessor(**SQUARE), words)
    elif kind == "vilt":
        model = hf.ViltForQuestionAnswering(hf.ViltConfig(**text | VISION, num_labels=30))
        pictures = hf.ViltImageProcessor(size={"shortest_edge": 32}, size_divisor=8)
        processor = hf.ViltProcessor(pictures, words)
    else:
        processor, parts = _generator(kind)
        torch.manual_seed(0)
        config = hf.AutoConfig.for_model(kind.partition("-")[0], **parts)
        model = hf.AutoModelForImageTextToText.from_config(config)
        for name, weights in model.named_parameters():
            if weights.ndim > 1 and ("projector" in name or "lm_head" in name):  # Gemma's are zero
                torch.nn.init.normal_(weights, std=0.3)
        # So many end tokens that answers end at different steps.
        model.generation_config.eos_token_id = [2, *range(len(MARKS), len(MARKS) + 256, 9)]
        model.generation_config.repetition_penalty = 1.3 if kind == "qwen2_5_vl" else None
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
