from torch import Tensor, nn

from ..network import Network, Task


class Wdcnn(Network):
    """Deep convolutions with a wide first kernel (Zhang et al. 2017).

    Departures: windows don't overlap, and there is no adaptive batch normalisation on the test side.
    """

    name = "wdcnn"
    origin = "Zhang et al. 2017"
    protocol = "window"
    shortest_window = 1024
    defaults = {"window": 2048, "epochs": 50, "patience": 10}

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        convolutions = [
            nn.Conv1d(1, 16, 64, stride=16, padding=24),
            nn.Conv1d(16, 32, 3, padding=1),
            nn.Conv1d(32, 64, 3, padding=1),
            nn.Conv1d(64, 64, 3, padding=1),
            nn.Conv1d(64, 64, 3),
        ]
        self.stem = nn.Sequential()
        for convolution in convolutions:
            self.stem.extend([convolution, nn.BatchNorm1d(convolution.out_channels), nn.ReLU(), nn.MaxPool1d(2)])
        steps = (task.window // 256 - 2) // 2
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(64 * steps, 100), nn.BatchNorm1d(100), nn.ReLU())
        self.output = nn.Linear(100, task.classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.hidden(self.stem(inputs)))
