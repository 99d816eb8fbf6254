"""The short model card that describes each version, in Markdown."""

from jdsr.evaluation.scores import MODEL
from jdsr.registry.lineage import Lineage
from jdsr.registry.outputs import Outputs


def model_card(outputs: Outputs, lineage: Lineage) -> str:
    name, record, scores, task = outputs.name, outputs.record, outputs.scores, outputs.scores.task
    rows = [
        f"| {group} | {means[MODEL]['psnr']:.2f} | {means[MODEL]['ssim']:.4f} "
        f"| {means[scores.best_classical(group)]['psnr']:.2f} |"
        for group, means in outputs.means.items()
    ]
    commit = f"commit {lineage.git_commit[:12]}" + (" with uncommitted changes" if lineage.git_dirty else "")
    paragraphs = [
        f"**{name}**: {lineage.task}.",
        "**A demonstration** of the pipeline, not a model to deploy." if lineage.demonstration else "",
        f"**Use.** Give float32 (N, {'1' if task.cfa else '3'}, H, W) sRGB values in [0, 1]: "
        f"{'a mosaic whose pattern starts at the top left' if task.cfa else 'red, green and blue'}. "
        f"It returns RGB as (N, 3, {task.scale}H, {task.scale}W), clipped to [0, 1].",
        f"**Training.** `{outputs.network_file}` on `{lineage.dataset}` (pixels {lineage.train_data}), "
        f"in {record.precision}. These are the weights of step {record.best_step}, the best on validation. "
        f"Registered from {'no git commit' if lineage.git_dirty is None else commit}.",
        f"**Scores** ({scores.settings.describe()}).",
        "\n".join(["| Pictures | PSNR (dB) | SSIM | Best classical PSNR (dB) |", "|---|---|---|---|", *rows]),
        "**Limits.** Trained and scored on simulated inputs. Other blur, noise or compression will score lower, "
        "and restored detail is an estimate, not evidence.",
    ]
    return "\n\n".join(filter(None, paragraphs))
