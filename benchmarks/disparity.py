"""Score the disparity models on crowded rendered scenes with thin occluders: `python -m benchmarks.disparity`."""

import torch

import lfrestore as lfr
from lfrestore.data import SceneSettings, render_scenes
from lfrestore.metrics import badpix, mse_x100

SETTINGS = SceneSettings(layers=7, disparity=(1.5, 3.5), curved=0.5)
SEEDS = range(777, 797)  # Each draws its own textures, which sway the scores more than its shapes do.


def main() -> None:
    sets = [render_scenes(2, seed=seed, settings=SETTINGS) for seed in SEEDS]
    views, truths = torch.cat([each.views for each in sets]), torch.cat([each.center_disparity for each in sets])
    models = {name: lfr.create_model(name, pretrained=True) for name in ("oacc", "plane_sweep")}
    for level in (0, 0.02):
        noisy = views + level * torch.randn(views.shape, generator=torch.Generator().manual_seed(0))
        scores = {}
        for name, model in models.items():
            maps = [lfr.restore(scene, model, orientation="keep").disparity for scene in noisy]
            scores[name] = torch.tensor([[badpix(*pair), mse_x100(*pair)] for pair in zip(maps, truths, strict=True)])
            print("noise {}, {}: BadPix {:.1f}%, MSE x100 {:.1f}".format(level, name, *scores[name].mean(0)))
        wins = int((scores["oacc"] < scores["plane_sweep"])[:, 0].sum())
        print(f"oacc has the lower BadPix on {wins} of {len(views)} scenes")


if __name__ == "__main__":
    main()
