"""Edge lists as users save them."""

import pandas as pd
import pytest

from altruism.errors import AltruismError
from altruism.lab.edge_list import read_edge_list


def read_content(tmp_path, content):
    path = tmp_path / "edges.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    names, edges = read_edge_list(path)
    return names, edges.tolist()


@pytest.mark.parametrize(
    "content",
    [
        "1,2\n2,10\n",
        "10,2\n\n2,1\n1,2\n2,10",
        "Source;Target\r\n1;2\r\n2;10\r\n",
        "pupil,friend\n1,2\n2,10\n",
        "Class 3\n\nweight,from,to\n0.5,1,2\n3,2,10\n",
        "# Undirected graph: friends\n# FromNodeId\tToNodeId\n1\t2\n2\t10\n",
        "# Comment\n1 2\n2   10\n",
        "1 2 {}\n2 10 {}\n",
        "source target\n1 2\n2 10\n",
        " 1 , 2 \n2 ,10\n",
        "1,2\n2,10\n".encode("utf-16"),
    ],
)
def test_forms_give_one_graph(tmp_path, content):
    assert read_content(tmp_path, content) == (["1", "2", "10"], [[0, 1], [1, 2]])


def test_names_are_text(tmp_path):
    names, edges = read_content(tmp_path, '01,1\n1,"Lee, Zoë"\nNA,01\n')
    assert (names, edges) == (["1", "01", "Lee, Zoë", "NA"], [[0, 1], [0, 2], [1, 3]])


def test_workbook_and_parquet(tmp_path):
    frame = pd.DataFrame({"ego": [1, 2], "alter": [2.0, 10.0]})
    frame.to_excel(tmp_path / "a.xlsx", index=False, header=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.set_axis(["pupil", "friend"], axis=1).to_parquet(tmp_path / "b.parquet")
    for name in ("a.xlsx", "a.parquet", "b.parquet"):
        names, edges = read_edge_list(tmp_path / name)
        assert (names, edges.tolist()) == (["1", "2", "10"], [[0, 1], [1, 2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,target\na,b\n\nb,b\n", r"row 4 \(b\) joins a node to itself"),
        ("a,b\nb,\n", r"row 2 \(blank\) is not a node name"),
        ("pupil,friend\nAl,Bo\nBo,Cy\n", r"row 1 \(pupil, friend\) could be a header"),
        ("0,1\nAl,Bo\nBo,Cy\n", "could be a header"),
        ("0,1,2\n1,2,3\n", "row 1 .* should be two node names"),
        ("1,2\n2,3,4\n", "row 2 has 3 fields"),
        ("1 2\n2 3 4\n", r"row 2 \(2 3 4\) should be two node names"),
        ('source,target\na,"b\nb,c\nc,d"\n', "stray quotation mark"),
        ("source,target\n1,2.0\n2,3.0\n", "several spellings"),
        ("source,target\nAl,Bo\nBO,Cy\n", r"row 3 \(BO\) may be one node"),
        ("1,2\n2,NA\n", r"row 2 \(NA\) is not a node name"),
        ("source,target\nAl,#REF!\n", "is not a node name"),
        ("source,target\na,b\nb,c\nTotal,2\n", "row 4 .* a row of totals"),
        ("source,target\n", "no rows below the header"),
        ("1 2 {'a': 1, 'b': 2}\n2 3 {'a': 1, 'b': 2}\n", "edge attributes"),
        ("", "no edges"),
    ],
)
def test_errors(tmp_path, content, message):
    with pytest.raises(AltruismError, match=message):
        read_content(tmp_path, content)
