import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.dummy import DummyRegressor

from bench import paper_inputs, paper_protocols, paper_table


def run(folder, *options):
    options = ["--no-synthetic", "--plot", folder / "risk.png", *options]
    return CliRunner().invoke(paper_table.main, [str(option) for option in options])


@pytest.mark.parametrize(
    ("number", "published"),
    [
        (1, ["0.01506", "0.04251", "0.02511", "0.01340", "0.00993", "0.01005"]),
        (2, ["0.13915", "0.15717", "0.17067", "0.53945", "1.03387", "1.06697"]),
    ],
)
def test_synthetic_rows_match_the_papers_authors(number, published):
    result = paper_table.run("row", paper_protocols.synthetic(number))
    header, _, row = paper_table.as_markdown({"row": result}).replace("|", "").splitlines()
    printed = dict(zip(header.split(), row.split(), strict=True))
    assert [printed[rule] for rule in ("Paper", "A_1", "A_4", "A_16", "A_64", "A_256")] == published


def test_arxiv_protocol_follows_a_jump_only_with_a_short_window():
    weeks = [np.full(30, share) for share in (0.0, 0.0, 0.0, 1.0)]
    risks = paper_table.run("row", paper_protocols.arxiv(weeks)).risks
    assert not risks[:3].any()
    last = dict(zip(paper_protocols.RULES, risks[3], strict=True))
    # Over all four weeks, the average of all of them fits best, and is 0.75 short.
    assert (last["A_1"], last["A_4"]) == (0, 0.75**2)


def test_housing_protocol_tests_on_rows_that_it_never_learns_from():
    sizes = []

    class Recording(DummyRegressor):
        def fit(self, X, y):
            self.rows_ = set(X[:, 0])
            sizes.append(len(X))
            return super().fit(X, y)

        def predict(self, X):
            assert self.rows_.isdisjoint(X[:, 0])
            sizes.append(len(X))
            return super().predict(X)

    month = np.arange(80.0).reshape(-1, 1), np.ones(80)
    list(paper_protocols.housing([month], {"mean": Recording()}, most_rows=50).risks)
    assert sizes == [30, 10, 10]


@pytest.fixture
def sales(tmp_path):
    rng = np.random.default_rng(0)
    area = rng.uniform(30, 90, 120)
    months = np.tile(["2024-03", "2023-12", "2024-01"], 40)
    table = pd.DataFrame({"month": months, "town": rng.choice(["b", "a"], 120), "area": area})
    table.assign(price=1000 * area, big=area > 60).to_csv(tmp_path / "sales.csv", index=False)
    return tmp_path / "sales.csv"


def test_housing_periods_are_in_time_order_with_trimmed_log_prices(sales):
    periods = paper_inputs.housing_periods(sales, "month", "price", ["area", "town"])
    kept = pd.read_csv(sales).sort_values("price")[3:-3].sort_index()
    for (X, y), month in zip(periods, ["2023-12", "2024-01", "2024-03"], strict=True):
        rows = kept[kept["month"] == month]
        np.testing.assert_allclose(y, np.log(rows["price"]))
        np.testing.assert_allclose(X, np.column_stack([rows["area"], rows["town"] == "b"]))


def test_the_command_prints_stand_ins_and_draws(sales, tmp_path):
    with sales.open("a") as file:
        file.write("2024-04,a,50,50000,False\n,a,50,50000,False\n")
    result = run(tmp_path, "--arxiv", sales, "month", "big", "--housing", sales, "month", "price")
    assert result.exit_code == 0, result.output
    header, _, arxiv, housing = (line.split("|")[1:-1] for line in result.stdout.splitlines())
    assert [cell.strip() for cell in header[:3]] == ["Data", "Paper", "Default"]
    assert arxiv[0].strip() == "Arxiv stand-in: sales.csv, big"
    assert housing[0].strip() == "Housing stand-in: sales.csv"
    assert all(0 < float(cell) < 0.01 for cell in housing[1:])  # log prices have variance 0.09
    assert "left out periods of fewer than 21 rows: 1" in result.stderr
    assert "left out rows without 'month' or 'big': 1" in result.stderr
    assert "100%" in result.stderr
    assert (tmp_path / "risk.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["week", "big"], "no column 'week', only: month, town"),
        (["month", "town"], "'town' must hold numbers"),
        (["town", "big"], "numbers or ISO dates"),
        (["area", "big"], "the 21 rows that a period needs"),
        (["month", "big", "--plot", "risk.txt"], "expected a .png"),
    ],
)
def test_unusable_input_is_named(sales, tmp_path, columns, message):
    result = run(tmp_path, "--arxiv", sales, *columns)
    assert result.exit_code != 0
    assert message in result.stderr
