"""ResNet-50, with torchvision's ImageNet weights."""

from typing import Any

from fundus_jax.spec.backbones import Backbone, Cost

RENAMES = (
    (r"^conv1\.weight$", "stem.kernel"),
    (r"^bn1\.", "stem.norm."),
    (r"^layer(\d)", lambda match: f"stages.{int(match[1]) - 1}"),
    (r"conv(\d)\.weight$", lambda match: f"layers.{int(match[1]) - 1}.kernel"),
    (r"bn(\d)\.", lambda match: f"layers.{int(match[1]) - 1}.norm."),
    (r"downsample\.0\.weight$", "shortcut.kernel"),
    (r"downsample\.1\.", "shortcut.norm."),
)


def build(rngs: Any) -> Any:
    from fundus_jax.models.resnet import Architecture, ResNet

    return ResNet(Architecture((3, 4, 6, 3), bottleneck=True), rngs)


BACKBONE = Backbone(
    build, Cost(23.6e6, 710e3, 14e9, 18, 3, 1900, 0.3), hub="timm/resnet50.tv_in1k", renames=RENAMES
)
