import pytest
from support import LSTM

import nestrnn


@pytest.fixture(scope="session")
def model():
    return nestrnn.Model(LSTM)
