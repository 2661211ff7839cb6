"""Architectures of torchvision, timm and transformers, built small from their configurations, with random data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import timm
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torchvision import models

CLASSES, WORDS, TOKENS = 5, 64, 12
Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Architecture:
    library: str
    build: Callable[[], nn.Module]
    batch: Callable[[int], Batch]  # Of so many rows.
    step: Callable[[nn.Module, Batch], Tensor]


def images(size: int, rows: int) -> Batch:
    return {"pixel_values": torch.randn(rows, 3, size, size), "labels": torch.randint(CLASSES, (rows,))}


def maps(size: int, rows: int) -> Batch:
    return images(size, rows) | {"labels": torch.randint(CLASSES, (rows, size, size))}


def classify(model: nn.Module, batch: Batch) -> Tensor:
    """Auxiliary heads count too."""
    outputs = [one for one in pytree.tree_leaves(model(batch["pixel_values"])) if one is not None]
    return torch.stack([F.cross_entropy(one, batch["labels"]) for one in outputs]).sum()


def sentences(rows: int) -> Batch:
    mask = torch.arange(TOKENS) < torch.randint(4, TOKENS + 1, (rows, 1))
    ids = torch.randint(4, WORDS, (rows, TOKENS)) * mask
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": torch.randint(CLASSES, (rows,))}


def texts(rows: int) -> Batch:
    batch = sentences(rows)
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


def own_loss(model: nn.Module, batch: Batch) -> Any:
    return model(**batch).loss


def of_torchvision(make: Callable[..., nn.Module], *given: Any, size: int = 32, **settings: Any) -> Architecture:
    return Architecture(
        "torchvision", partial(make, *given, num_classes=CLASSES, **settings), partial(images, size), classify
    )


def of_timm(name: str, size: int = 32, **settings: Any) -> Architecture:
    build = partial(timm.create_model, name, num_classes=CLASSES, **settings)
    return Architecture("timm", build, partial(images, size), classify)


def of_class(make: Callable[..., nn.Module], *given: Any, **settings: Any) -> Architecture:
    """For timm's models whose named forms fix their sizes."""
    return Architecture("timm", partial(make, *given, num_classes=CLASSES, **settings), partial(images, 32), classify)


def vgg(num_classes: int) -> nn.Module:
    """Its own head has 120 million weights."""
    features = models.vgg.make_layers([8, "M", 16, 16, "M", 32, "M"], batch_norm=True)
    return nn.Sequential(features, nn.Flatten(), nn.Dropout(), nn.Linear(512, num_classes))


def of_transformers(head: str, batch: Callable[[int], Batch], kind: str, **settings: Any) -> Architecture:
    def build() -> Any:
        config = transformers.AutoConfig.for_model(kind, num_labels=CLASSES, **settings)
        return getattr(transformers, f"AutoModelFor{head}").from_config(config)

    return Architecture("transformers", build, batch, own_loss)


def segmenter(make: Callable[[], nn.Module]) -> Architecture:
    return Architecture("torchvision", make, partial(maps, 32), classify)


def small_backbone(**layers: str) -> Any:
    return models._utils.IntermediateLayerGetter(models.ResNet(models.resnet.BasicBlock, [1] * 4), layers)


def efficient(block: Any, *stages: tuple[int, ...], **settings: Any) -> Architecture:
    return of_torchvision(lambda **more: models.EfficientNet([block(*one) for one in stages], 0.2, **more), **settings)


def regnet(**settings: Any) -> Architecture:
    return of_torchvision(models.RegNet, models.regnet.BlockParams.from_init_params(4, 16, 16.0, 2.0, 8, **settings))


def swin(**settings: Any) -> Architecture:
    return of_torchvision(models.SwinTransformer, [4, 4], 16, [2, 2], [2, 2], [4, 4], **settings)


_VIT: dict[str, Any] = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}
_FOUR: dict[str, Any] = {"depths": (1, 1, 1, 1), "dims": (8, 16, 24, 32)}
_RESNET: dict[str, Any] = {"layers": (1, 1, 1, 1), "channels": (16, 16, 32, 32)}
_resnet, _segmentation, _swin = models.resnet, models.segmentation, models.swin_transformer
_MIXER: dict[str, Any] = {"img_size": 32, "patch_size": 8, "num_blocks": 2, "embed_dim": 32}
_meta, _mixer = timm.models.metaformer, timm.models.mlp_mixer

VISION = {
    "resnet": of_torchvision(models.ResNet, _resnet.BasicBlock, [1] * 4),
    "resnext": of_torchvision(models.ResNet, _resnet.Bottleneck, [1] * 4, groups=4, width_per_group=4),
    "vgg": of_torchvision(vgg),
    "squeezenet": of_torchvision(models.squeezenet1_1),
    "densenet": of_torchvision(models.DenseNet, 8, (2, 2, 2), 16),
    "googlenet": of_torchvision(models.googlenet, init_weights=False, aux_logits=False),
    "mobilenet_v2": of_torchvision(models.mobilenet_v2, width_mult=0.25),
    "mobilenet_v3": of_torchvision(models.mobilenet_v3_small, width_mult=0.5),
    "mnasnet": of_torchvision(models.mnasnet0_5),
    "shufflenet": of_torchvision(models.ShuffleNetV2, [2, 2, 2], [8, 16, 32, 64, 128]),
    "efficientnet": efficient(models.efficientnet.MBConvConfig, (1, 3, 1, 16, 16, 2), (4, 5, 2, 16, 24, 2)),
    "efficientnet_v2": efficient(models.efficientnet.FusedMBConvConfig, (1, 3, 1, 16, 16, 2), (4, 3, 2, 16, 24, 2)),
    "regnet_x": regnet(),
    "regnet_y": regnet(se_ratio=0.25),
    "convnext": of_torchvision(
        models.ConvNeXt, [models.convnext.CNBlockConfig(16, 32, 2), models.convnext.CNBlockConfig(32, None, 2)], 0.1
    ),
    "vit": of_torchvision(models.VisionTransformer, 32, 8, 2, 2, 32, 64),
    "swin": swin(),
    "swin_v2": swin(block=_swin.SwinTransformerBlockV2, downsample_layer=_swin.PatchMergingV2),
    "maxvit": of_torchvision(models.MaxVit, (32, 32), 8, 2, [16, 32], [1, 1], 8, 0.1),
    "fcn": segmenter(lambda: _segmentation.FCN(small_backbone(layer2="out"), _segmentation.fcn.FCNHead(128, CLASSES))),
    "deeplab_v3": segmenter(
        lambda: _segmentation.DeepLabV3(
            small_backbone(layer1="out"), _segmentation.deeplabv3.DeepLabHead(64, CLASSES, (2, 3))
        )
    ),
    "lraspp": segmenter(lambda: _segmentation.LRASPP(small_backbone(layer1="low", layer2="high"), 64, 128, CLASSES)),
    "resnet_d": of_timm("resnet18d", drop_path_rate=0.1, **_RESNET),
    "resnet_blur": of_timm("resnetblur18", **_RESNET),
    "se_resnet": of_timm("seresnet18", **_RESNET),
    "eca_resnet": of_timm("ecaresnet26t", **_RESNET),
    "sk_resnet": of_timm("skresnet18", **_RESNET),
    "resnest": of_timm("resnest14d", **_RESNET),
    "res2net": of_timm("res2net50_26w_4s", **_RESNET),
    "resnet_v2_bit": of_class(timm.models.ResNetV2, (1, 1), (128, 256), conv_layer=timm.layers.StdConv2d),
    "nfnet": of_timm("test_nfnet"),
    "byobnet": of_timm("test_byobnet"),
    "efficientnet_evonorm": of_timm("test_efficientnet_evos"),
    "mobilenet_v3_same": of_timm("tf_mobilenetv3_small_minimal_100"),
    "mixnet": of_timm("mixnet_s"),
    "lcnet": of_timm("lcnet_035"),
    "mobilenet_v4": of_timm("mobilenetv4_conv_small_035"),
    "ghostnet": of_timm("ghostnet_050"),
    "rexnet": of_timm("rexnet_100", width_mult=0.5, depth_mult=0.4),
    "convnext_v2": of_timm("convnextv2_atto", **_FOUR),
    "inception_next": of_timm("inception_next_atto", **_FOUR),
    "poolformer": of_class(timm.models.MetaFormer, depths=(1, 1), dims=(16, 32)),
    "caformer": of_class(
        timm.models.MetaFormer,
        depths=(1, 1),
        dims=(16, 32),
        token_mixers=[_meta.SepConv, _meta.Attention],
        norm_layers=[timm.layers.LayerNorm2d, timm.layers.LayerNorm],
    ),
    "edgenext": of_timm("edgenext_xx_small", depths=(1, 2, 2, 2)),
    "mambaout": of_timm("mambaout_femto", **_FOUR),
    "focalnet": of_class(timm.models.FocalNet, depths=(1, 1), embed_dim=16, focal_levels=(2, 2), focal_windows=(3, 3)),
    "deit": of_timm("deit_tiny_distilled_patch16_224", **_VIT),
    "beit": of_timm("beit_base_patch16_224", **_VIT),
    "eva02": of_timm("eva02_tiny_patch14_224", **_VIT),
    "cait": of_timm("cait_xxs24_224", **_VIT),
    "xcit": of_timm("xcit_nano_12_p8_224", **_VIT),
    "vit_relpos": of_timm("vit_relpos_small_patch16_224", **_VIT),
    "pvt_v2": of_timm("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "coat_lite": of_timm("coat_lite_tiny", img_size=32, embed_dims=(16, 16, 32, 32), serial_depths=(1, 1, 1, 1)),
    "mobilevit": of_timm("mobilevit_xxs", size=64),
    "mixer": of_class(timm.models.MlpMixer, **_MIXER),
    "gmlp": of_class(
        timm.models.MlpMixer,
        mlp_ratio=4,
        block_layer=_mixer.SpatialGatingBlock,
        mlp_layer=timm.layers.GatedMlp,
        **_MIXER,
    ),
    "resmlp": of_class(
        timm.models.MlpMixer, mlp_ratio=4, block_layer=_mixer.ResBlock, norm_layer=_mixer.Affine, **_MIXER
    ),
    "convmixer": of_class(timm.models.ConvMixer, 32, 2, 3, 4),
    "sequencer": of_class(
        timm.models.Sequencer2d,
        img_size=32,
        layers=[1] * 4,
        embed_dims=[16] * 4,
        hidden_sizes=[8] * 4,
        patch_sizes=(4, 2, 1, 1),
    ),
}

_WORDS: dict[str, Any] = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_LAYERS: dict[str, Any] = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
_encoder: Callable[..., Architecture] = partial(
    of_transformers, "SequenceClassification", sentences, **_WORDS, **_LAYERS
)
_decoder: Callable[..., Architecture] = partial(of_transformers, "CausalLM", texts, **_WORDS, **_LAYERS)
_grouped: Callable[..., Architecture] = partial(_decoder, num_key_value_heads=2, head_dim=8)
_both: Callable[..., Architecture] = partial(
    of_transformers, "Seq2SeqLM", texts, **_WORDS, d_model=32, decoder_start_token_id=1
)
_HALVES: dict[str, Any] = {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 48))
}

TEXT = {
    "bert": _encoder("bert"),
    "bert_masked": of_transformers("MaskedLM", texts, "bert", **_WORDS, **_LAYERS),
    "roberta": _encoder("roberta"),
    "distilbert": _encoder("distilbert", hidden_dim=48),
    "albert": _encoder("albert", embedding_size=16),
    "electra": _encoder("electra", embedding_size=16),
    "deberta_v2": _encoder("deberta-v2", pooler_hidden_size=32, relative_attention=True, pos_att_type=["p2c", "c2p"]),
    "mpnet": _encoder("mpnet"),
    "modernbert": _encoder("modernbert", cls_token_id=1, sep_token_id=2),
    "roformer": _encoder("roformer", embedding_size=32),
    "gpt2": _decoder("gpt2"),
    "gpt_neox": _decoder("gpt_neox"),
    "gptj": _decoder("gptj", rotary_dim=4),
    "opt": _decoder("opt", ffn_dim=48, word_embed_proj_dim=32),
    "bloom": _decoder("bloom"),
    "falcon": _decoder("falcon"),
    "phi": _decoder("phi"),
    "llama": _grouped("llama"),
    "mistral": _grouped("mistral", sliding_window=6),
    "qwen3": _grouped("qwen3"),
    "gemma2": _grouped("gemma2"),
    "olmo2": _grouped("olmo2"),
    "mixtral": _grouped("mixtral", num_local_experts=4),
    "t5": _both("t5", d_kv=8, d_ff=48, num_layers=1, num_heads=2),
    "bart": _both("bart", **_HALVES),
    "marian": _both("marian", **_HALVES),
}

ARCHITECTURES = VISION | {f"hf_{name}": one for name, one in TEXT.items()}
