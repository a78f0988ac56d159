"""Writes the TorchScript files of this folder, and what PyTorch computes with shop.pt.

Run it here, with PyTorch and safetensors: python make.py
"""
import torch
from safetensors.torch import save_file
from torch import nn


class Shop(nn.Module):
    """Two inputs, batch norm and, if asked for, dropout."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.site = nn.Embedding(5, 2)
        self.body = nn.Sequential(
            nn.Linear(5, 8), nn.BatchNorm1d(8, momentum=0.25), nn.Tanh(), nn.Dropout(dropout))
        self.head = nn.Linear(8, 2)

    def forward(self, counts, site):
        return self.head(self.body(torch.cat([counts, self.site(site)], 1)))


class Odd(nn.Module):
    """Tied weights, a frozen one, an unused one, and a buffer that is assigned anew."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 3, bias=False)
        self.second = nn.Linear(3, 3, bias=False)
        self.second.weight = self.first.weight
        self.scale = nn.Parameter(torch.ones(3), requires_grad=False)
        self.unused = nn.Parameter(torch.ones(2))
        self.register_buffer("largest", torch.zeros(()))

    def forward(self, x, gain: float = 1.0):
        if self.training:
            self.largest = torch.maximum(self.largest, x.max())
        return self.second(self.first(x)) * self.scale * gain


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(3, 2)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x @ self.weight.t()


class Listed(nn.Linear):
    def forward(self, parts: list[torch.Tensor]):
        return parts[0] @ self.weight.t()


if __name__ == "__main__":
    torch.manual_seed(0)
    counts, site, label = torch.randn(6, 3), torch.arange(6) % 5, torch.arange(6) % 2
    shop = Shop()
    torch.jit.script(shop.eval()).save("shop.pt")
    torch.jit.script(Shop(dropout=0.5).eval()).save("dropout.pt")
    torch.jit.script(Odd()).save("odd.pt")
    torch.jit.script(Counting()).save("counting.pt")
    torch.jit.script(Listed(3, 2)).save("listed.pt")
    torch.jit.trace(nn.Sequential(nn.Linear(3, 2), nn.Dropout()).eval(), counts).save("traced-dropout.pt")
    torch.jit.trace(nn.BatchNorm1d(3).eval(), counts).save("traced-norm.pt")
    torch.jit.trace(nn.Linear(3, 2), counts).save("traced-linear.pt")
    torch.jit.freeze(torch.jit.script(nn.Linear(3, 2).eval())).save("frozen.pt")
    torch.save(nn.Linear(3, 2).state_dict(), "state-dict.pt")

    seen = {"counts": counts, "site": site, "label": label, "output": shop(counts, site)}
    seen["loss"] = nn.functional.cross_entropy(shop.train()(counts, site), label, reduction="sum")
    seen["loss"].backward()
    seen |= {"gradient/" + name: value.grad for name, value in shop.named_parameters()}
    seen |= {"after/" + name: value for name, value in shop.named_buffers()}
    save_file({name: value.detach() for name, value in seen.items()}, "shop.safetensors")
