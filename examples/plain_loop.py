"""Train a network of your own in a plain PyTorch loop: python plain_loop.py FOLDER [EPOCHS]"""

import sys

import torch
from my_net import MyNet

import lfrestore as lfr
from lfrestore.degradations import Downsample

if __name__ == "__main__":
    folder, epochs = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 10
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = lfr.data.PatchDataset(folder, patch=16, degradation=Downsample(2))
    loader = torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=2, persistent_workers=True)
    model = MyNet(scale=2).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-4)
    for epoch in range(epochs):
        for inputs, targets in loader:  # Luma, as (B, U, V, 1, H, W).
            loss = torch.nn.functional.l1_loss(model(inputs.to(device)), targets.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.4f}")
    lfr.save_model(model, "my_net.safetensors")
