import pytest
import torch
from torch import nn

from nasprobe.picking.export import export, staged
from nasprobe.picking.prediction import ExportedModel


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.register_buffer("unsaved", torch.randn(4), persistent=False)
        self.constant = torch.randn(4)

    def forward(self, x):
        with torch.no_grad():
            largest = x.max(1).values
        tokens = self.layer(torch.cat(x.chunk(2, -1)[::-1], -1)).masked_fill(x > 1, -torch.inf)
        pooled = tokens.exp()[:, [0, 1]].reshape(2 * x.shape[0], 4).double().view(-1, 2, 4).mean(1)
        return pooled.float() * self.unsaved + self.constant + largest


def test_a_program_computes_what_its_network_does(tmp_path):
    torch.manual_seed(0)
    network, samples = Varied().eval(), torch.randn(5, 3, 4)
    assert export(network, samples, tmp_path, onnx=False) == []
    for batch in samples, samples[:1]:
        torch.testing.assert_close(ExportedModel(tmp_path / "model.pt2")(batch), network(batch))


def test_nothing_in_the_folder_is_lost_or_half_written(tmp_path):
    def write(text, then=lambda: None):
        with staged(tmp_path) as scratch:
            (scratch / "model.pt2").write_text(text)
            then()

    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "model.onnx").write_text("stale")
    write("first")
    write("second")
    with pytest.raises(ZeroDivisionError):
        write("broken", lambda: 1 / 0)
    files = {p.relative_to(tmp_path).as_posix(): p.read_text() for p in tmp_path.rglob("*.*")}
    assert files == {
        "notes.txt": "mine",
        "previous-1/model.onnx": "stale",
        "previous-2/model.pt2": "first",
        "model.pt2": "second",
    }
