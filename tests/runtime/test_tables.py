import numpy as np
import pytest

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.tables.read import read_table
from fusiontool.runtime.tables.write import write_table


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, ["shot", "time"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        "shot,time,q\n20181018.040,0.001,1.5\n7,0.25,\n",
        "\ufeffshot,time,q\r\n20181018.040,1e-3,1.5\r\n7,0.25,NaN",
        "shot;time;q\n20181018.040;0,001;1,5\n7;0,25;#N/A\n",
        'shot,time,q\n20181018.040,"0,001","1,5"\n7,"0,25",\n',
        "shot\ttime\tq\n20181018.040\t0.001\t1.5\n7\t0.25\t\n",
        " Shot , TIME , Q \n 20181018.040 , 0.001 , 1.5 \n7, 0.25, \n",
        "Campaign 3, time in s\n\nshot,time,q\n\n20181018.040,0.001,1.5\n,,\n  \n7,0.25,\n",
        "shot,time,q,q\n20181018.040,0.001,1.5,1.5\n7,0.25,,\n",
        "shot,time (s),q [m]\n20181018.040,1.0D-03,1.5\n7,0.25,\n",
        "shot,time,q\n,[s],1e19 m-3\n20181018.040,0.001,1.5\n7,0.25,\n",
        "shot,time,q\n20181018.040,0.001,1.5\nshot,time,q\n7,0.25,\n",
        "Each shot and time\n# shot  time  q\n 20181018.040   0.001  1.5\n 7   0.25  nan\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    table = read(text)
    assert table.text("shot").tolist() == ["20181018.040", "7"]
    assert table.numbers("time").tolist() == [0.001, 0.25]
    np.testing.assert_array_equal(table.numbers("q"), [1.5, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shot,time,q\n1,0,1\n1,1,high\n", "data row 2: 'high' in column 'q'"),
        ("shot;time;q\n1;0,5;1.234\n", "'1.234' in column 'q'"),
        ("shot;time;q\n1;0;1.100\n", "'1.100' in column 'q'"),
        ("shot\ttime\tq\n1\t0\t1,234\n", "'1,234' in column 'q'"),
        ("shot,time,q,q\n1,0,1,2\n", "several columns 'q' with different values"),
        ("shot,time,q\n1,0,1\n1,1", "Expected 3 columns, got 2"),
        ("id,time,q\n1,0,1\n", "no column 'shot'"),
        ("", "is empty"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=r"table\.csv") as error:
        read(text).numbers("q")
    assert message in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        'shot,time,q\n1,0.5,"−1,234.5"\n1,1,"2,000"\n',
        "shot;time;q\n1;0,5;-1.234,5\n1;1;2.000\n",
        "shot;time;q\n1;0,5;-1\u202f234,5\n1;1;2\u202f000\n",
    ],
)
def test_thousands_are_read_where_a_cell_proves_them(read, text):
    assert read(text).numbers("q").tolist() == [-1234.5, 2000]


def test_ids_that_a_spreadsheet_took_for_numbers(read):
    forms = ["30,421", "30 421,00", "3.042100000000000000e+04", "30421.0"]
    assert set(read("shot;time\n" + "".join(f"{f};0\n" for f in forms)).ids("shot")) == {"30421"}
    assert read("shot;time\n20.181.018,040;0\n").ids("shot").tolist() == ["20181018.040"]
    assert read("shot;time\n7,0;0\n20181018,041;0\n").ids("shot").tolist() == ["7", "20181018.041"]
    with pytest.raises(InputError, match="data row 2: 'shot' has lost digits"):
        read("shot,time\n7,0\n1.15081E+09,0\n").ids("shot")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_excels_encodings_give_the_same_text(read, encoding):
    assert read("shot,time,kind\n1,0,é€\n", encoding).text("kind").tolist() == ["é€"]


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    path = tmp_path / "table.csv"
    write_table(path, ["shot", "time"], [("=1+1", -2.5)])
    assert path.read_text() == "shot,time\n'=1+1,-2.5\n"
    assert read_table(path, ["shot"]).text("shot").tolist() == ["=1+1"]
