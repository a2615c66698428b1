"""Network files as users save them."""

import gzip
import re
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import yaml

from altruism.config.datasets import EdgeListSettings
from altruism.errors import AltruismError
from altruism.lab.edge_list import read_edge_list

CASES = Path(__file__).parents[1] / "data" / "network_cases"
PATH_GRAPH = (["1", "2", "10"], [[0, 1], [1, 2]])


def read_graph(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_edge_list(path, EdgeListSettings(**settings))


def read_content(tmp_path, content, **settings):
    graph = read_graph(tmp_path / "edges.txt", content, **settings)
    return graph.node_names, graph.edges.tolist()


def format_graph(graph):
    """Each edge as `a-b`, and then each isolate."""
    names = graph.node_names
    isolates = [name for index, name in enumerate(names) if index not in graph.edges]
    return " ".join([*(f"{names[a]}-{names[b]}" for a, b in graph.edges), *isolates])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("comment_at_end.txt", "1-2 1-3 2-3 3-4"),
        ("comment_mid_csv.csv", "1-2 2-3 3-4"),
        ("commented_out_edge.txt", "1-2 1-3 2-3"),
        ("comment_mid_tab.txt", "1-2 2-3 3-4"),
        ("konect_weighted.txt", "1-2 2-3 3-4"),
        ("weighted_spaces.txt", "1-2 2-3 3-4"),
        ("mixed_space_tab.txt", "1-2 1-4 2-3 3-4"),
        ("r_rownames.txt", "5-6 6-7"),
        ("edges.txt.gz", "1-2 2-3"),
        ("source_destination.csv", "a-b b-c"),
        ("self_loops.txt", "1-2 2-3 4"),
        ("pajek_arcs.net", "1-2 1-3 2-3 4"),
        ("graph.gml", "0-1 1-2 3"),
        ("graph.graphml", "0-1 1-2 3"),
    ],
)
def test_cases_that_need_no_setting(name, expected):
    assert format_graph(read_graph(CASES / name)) == expected


K4 = "1-2 1-3 1-4 2-3 2-4 3-4"


@pytest.mark.parametrize(
    ("name", "setting", "expected"),
    [
        ("dyads_with_zero_ties.csv", "weight: knows", "11-12 11-15 12-13 13-14 14-15"),
        ("nominations_raw.csv", "source: pupil, target: [first, second, third]", K4),
        ("nominations_wide.csv", "source: source, target: [target, second, third]", K4),
        ("matrix.csv", "layout: matrix", "1-2 2-3 4"),
        ("matrix_id_header.csv", "layout: matrix", "id1-id2 id1-id4 id2-id3 id3-id4"),
        ("count_line.txt", "header: true", "21-22 21-23 21-24 22-23 23-24"),
        ("missing_codes.csv", "missing: ['-99']", "101-102 102-103 104-105"),
    ],
)
def test_error_shows_the_setting_that_gives_the_graph(name, setting, expected):
    with pytest.raises(AltruismError, match=re.escape(f"`{setting}`")):
        read_graph(CASES / name)
    assert format_graph(read_graph(CASES / name, **yaml.safe_load(f"{{{setting}}}"))) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("multi_nominee.csv", r"`alter` in row 2 \(Jon, Kai\), row 4 .* lists several nodes"),
        ("rounded_ids.csv", r"`source` in row 2 \(7.31E\+17\).* a spreadsheet has rounded"),
        ("contacts.dat", "unclear which columns hold the nodes.*`source` and `target`"),
    ],
)
def test_cases_that_are_errors(name, message):
    with pytest.raises(AltruismError, match=message):
        read_graph(CASES / name)


def test_columns_by_number():
    assert format_graph(read_graph(CASES / "contacts.dat", source=2, target=3)) == "7-8 8-9"


def test_rows_left_out_are_counted(tmp_path):
    assert read_graph(CASES / "self_loops.txt").left_out == {"joining a node to itself": 2}
    content = "ego,alter,wave,likes\na,b,1,1\nb,a,1,2\nb,c,1,0\n#b,d,1,1\nc,c,1,1\nd,,1,\ne,a,2,1\n"
    graph = read_graph(tmp_path / "a.csv", content, weight="likes", where={"wave": 1})
    assert format_graph(graph) == "a-b c d"
    assert graph.left_out == {
        "blank or commented out": 1,
        "excluded by `where`": 1,
        "with no second node": 1,
        "with no weight": 1,
        "joining a node to itself": 1,
        "repeated or reversed": 1,
    }


@pytest.mark.parametrize(
    "content",
    [
        "1,2\n2,10\n",
        "10,2\n\n2,1\n1,2\n2,10",
        "Source;Target\r\n1;2\r\n2;10\r\n",
        "pupil,friend\n1,2\n2,10\n",
        "Class 3\n\nweight,from,to\n0.5,1,2\n3,2,10\n",
        "# Undirected graph: friends\n# FromNodeId\tToNodeId\n1\t2\n2\t10\n",
        '# edges from A to B, "unclosed\n1 2\n  # a, "b\n2   10 # best friends\n% end',
        "# weight, source, target\n# second comment\n1,1,2\n1,2,10\n",
        "% sym unweighted\n% 2 3 3\n1 2 \n2 10 \n",
        "% asym positive\n1 2 1\t1246255220\n2 10 2\t1246255230\n",
        "1 2 1082040961\n2 10 1082155839\n",
        "1 2 {}\n2 10 {}\n",
        "1 2 {'a': 1, 'b': 2}\n2 10 {'a': 1, 'b': 2}\n",
        "source target\n1 2\n2 10\n",
        '"","V1","V2"\n"1",1,2\n"2",2,10\n',
        '"from"\t"to"\t"weight"\n"1"\t1\t2\t1\n"2"\t2\t10\t2\n',
        ",source,target\n0,1,2\n1,2,10\n",
        "Source,Target,Type,Id,Label,timeset,Weight\n1,2,Directed,0,,,1\n2,10,Directed,1,,,2\n",
        " 1 , 2 \n2 ,10\n",
        "1,2\n2,10\n10,NA\n",
        "1,2\n2,10\n".encode("utf-16"),
    ],
)
def test_forms_give_one_graph(tmp_path, content):
    assert read_content(tmp_path, content) == PATH_GRAPH


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("Al Lee\tBo Wu\nBo Wu\tCy\n", {}, "Al Lee-Bo Wu Bo Wu-Cy"),
        ("source,target\n#a,#b\n# note\n#b,c\n", {}, "#a-#b #b-c"),
        ("#a,#b\n#b,#c\n", {}, "#a-#b #b-#c"),
        ('"V1" "V2"\n"1" "Al" "Bo"\n"2" "Bo" "Cy"\n', {}, "Al-Bo Bo-Cy"),
        ("ego,alter\nAl,Bo\nCy,\n", {}, "Al-Bo Cy"),
        ("1 2\n2 3\n7\n", {}, "1-2 2-3 7"),
        ("1 0\n2 0\n98 99\n", {}, "0-1 0-2 98-99"),
        ("Al,Bo\nCy,Di\n", {"header": False}, "Al-Bo Cy-Di"),
        ("pupil,friend\nAl,Bo\n", {"header": True}, "Al-Bo"),
        ("%%MatrixMarket matrix\n3 3 2\n2 1\n3 2\n", {"header": True}, "1-2 2-3"),
        ("ego,alter\n1,99\n2,99\n", {"missing": []}, "1-99 2-99"),
        ("from,to,girl\n1,2,0\n2,3,1\n", {"ignored_columns": "girl"}, "1-2 2-3"),
        ("from,to,tie\n1,2,yes\n2,3,No\n3,4,TRUE\n", {"weight": "tie"}, "1-2 3-4"),
        ("from,to,tie\n1,2,1\n2,3,-9\n", {"weight": 3, "missing": -9}, "1-2 3"),
        (
            "1 2 1\n2 3 -1\n3 1 4\n",
            {"source": 1, "target": 2, "where": {3: {"above": 0}}},
            "1-2 1-3",
        ),
        (
            "aid,sex,mf1,ff1\n11,0,12,99999\n12,1,77777,13\n14,1,,\n",
            {"source": "aid", "target": ["mf1", "ff1"], "missing": [77777, 99999]},
            "11-12 12-13 14",
        ),
        (",b,a,c\na,1,0,0\nb,0,1,0\nc,0,0,0\n", {"layout": "matrix"}, "a-b c"),
        ("name;a;b;c\na;-;0,5;\nb;;-;\nc;;2;-\n", {"layout": "matrix"}, "a-b b-c"),
        ('"X7" "X8"\n"7" 0 1\n"8" 0 0\n', {"layout": "matrix"}, "7-8"),
        ('"a" "b"\n"a" 0 1\n"b" 0 0\n', {"layout": "matrix"}, "a-b"),
        ("a,0,1\nb,1,0\n", {"layout": "matrix"}, "a-b"),
        ("1 1 0\n1 1 0\n0 0 1\n", {"layout": "matrix"}, "1-2 3"),
        ("0,1,9\n1,0,0\n9,0,0\n", {"layout": "matrix", "missing": 9}, "1-2 3"),
    ],
)
def test_graphs(tmp_path, content, settings, expected):
    assert format_graph(read_graph(tmp_path / "edges.txt", content, **settings)) == expected


def test_names_are_text(tmp_path):
    names, edges = read_content(tmp_path, '01,1\n1,"Lee, Zoë"\nNA,01\n')
    assert (names, edges) == (["1", "01", "Lee, Zoë", "NA"], [[0, 1], [0, 2], [1, 3]])


def test_workbook_and_parquet(tmp_path):
    frame = pd.DataFrame({"ego": [1, 2], "alter": [2.0, 10.0]})
    frame.to_excel(tmp_path / "a.xlsx", index=False, header=False)
    frame.assign(times=[[1], [2, 3]]).to_parquet(tmp_path / "a.parquet")
    frame.set_axis(["pupil", "friend"], axis=1).to_parquet(tmp_path / "b.parquet")
    for name in ("a.xlsx", "a.parquet", "b.parquet"):
        graph = read_graph(tmp_path / name)
        assert (graph.node_names, graph.edges.tolist()) == PATH_GRAPH


def test_pooled_sheets_may_spell_their_headers_differently(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"source": [1], "target": [2]}).to_excel(book, sheet_name="A", index=False)
        pd.DataFrame({"Source": [2], "Target": [10]}).to_excel(book, sheet_name="B", index=False)
    assert format_graph(read_graph(tmp_path / "a.xlsx", sheet=["A", "B"])) == "1-2 2-10"


@pytest.mark.parametrize("suffix", ["graphml", "gml", "net"])
def test_graph_files_give_the_graph_of_their_edge_list(tmp_path, suffix):
    graph, path = nx.MultiDiGraph(nx.les_miserables_graph()), tmp_path / f"a.{suffix}"
    nx.write_edgelist(graph, tmp_path / "a.txt")
    expected = format_graph(read_graph(tmp_path / "a.txt"))
    assert len(expected.split()) == 254
    graph.add_edge("Valjean", "Zoe", weight=0)
    {"graphml": nx.write_graphml, "gml": nx.write_gml, "net": nx.write_pajek}[suffix](graph, path)
    with pytest.raises(AltruismError, match="Add `weight: weight`"):
        read_graph(path)
    actual = read_graph(Path(f"{path}.gz"), gzip.compress(path.read_bytes()), weight="weight")
    assert format_graph(actual) == f"{expected} Zoe"
    with pytest.raises(AltruismError, match="the file is not valid"):
        read_graph(path, "1 2\n2 3\n")


def test_damaged_gzip_file(tmp_path):
    with pytest.raises(AltruismError, match="cannot be read"):
        read_graph(tmp_path / "a.txt.gz", gzip.compress(b"1 2\n" * 100)[:-12])


ALL_PAIRS = "".join(f"{a},{b},{1 + (a + b) % 2}\n" for a in range(5, 9) for b in range(5, a))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n,b\nb,c\n", r"`column 1` in row 2 \(blank\) is not a node name"),
        ("pupil,friend\nAl,Bo\nBo,Cy\n", r"row 1 \(pupil, friend\) could be an edge, or a header"),
        ("0,1\nAl,Bo\nBo,Cy\n", "could be an edge, or a header"),
        ("4\n0 1\n2 3\n", r"row 1 \(4\) could be an edge"),
        ("%%MatrixMarket matrix\n3 3 2\n2 1\n3 2\n", "the numbers of nodes and edges"),
        ("1 2 3\n2 3 4\n3 4\n", r"`column 3` holds node names.*target: \[2, 3\]"),
        ("20 7 8\n40 8 9\n60 7 9\n", "unclear which columns"),
        ("ego,alter,alter2\nAl,Bo,Cy\nDi,Ed,Flo\n", "`alter2` holds node names"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n", "layout: matrix"),
        ("from,to,sign\n5,6,1\n6,7,-1\n", "`sign` has values of zero or less"),
        ("from,to,friend\n5,6,x\n6,7,\n", "`friend` is blank in some rows"),
        ("from,to,friend\n5,6,TRUE\n6,7,FALSE\n", "weight: friend"),
        (f"from,to,knows\n{ALL_PAIRS}", "lists every pair of nodes.*where: {knows"),
        ("% bip unweighted\n1 1\n1 2\n", "bipartite"),
        ("source,target\n1,2\n2,3,4\n", "row 3 has 3 fields"),
        ('source,target\na,"b\nb,c\nc,d"\n', "quotation mark"),
        ("source,target\n1,2.0\n2,3.0\n", "several spellings"),
        ("source,target\nAl,Bo\nBO,Cy\n", r"row 3 \(BO\) may be one node"),
        ("source,target\nAl,#REF!\n", "formula error"),
        ("source,target\n#DIV/0!,2\n2,3\n#REF!,3\n", r"row 2 .* row 4 .* formula error"),
        ("source,target\n-,-\nAl,Bo\n", r"`missing: \['-'\]`"),
        ("source,target\n1,2\n2,3\n3,keiner\n", r"`missing: \['keiner'\]`"),
        ("source,target\n1,2\n2,3\n3,１\n", "several spellings"),
        ("source,target\na,b\nSource: our survey\n", "row 3 .* a note"),
        ("source,target\n1,2 3\n2,3\n", "lists several nodes"),
        ("source,target\nAl,Bo\nBo,NA\n", r"`missing: \['NA'\]`"),
        ("source,target\n1,2\n2,0\n3,0\n", r"`missing: \['0'\]`"),
        ("source,target\n1,2\n2,999\n", r"`missing: \['999'\]`"),
        ("source,target\na,b\nb,c\nTotal,2\n", "row 4 .* a row of totals"),
        ("source,target\na,b\nb,c\n\nCollected in May,\n", "row 5 .* a note"),
        ("source,target\n1,2\n2,3\nid,age\n1,14\n", "row 4 .* a second table"),
        ("source,target\n", "no rows below the header"),
        ("source,target\n1,1\n", "no edges between two different nodes"),
        ("", "no edges"),
    ],
)
def test_errors(tmp_path, content, message):
    with pytest.raises(AltruismError, match=message):
        read_content(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("a,b,tie\n1,2,0\n2,3,1\n", {"source": "a", "target": "b"}, "Add `weight: tie`"),
        ("a,b\n1,2\n", {"source": "a", "target": "c"}, "no column `c`. The columns are: a, b"),
        ("1,2\n", {"source": 1, "target": 3}, "no column 3"),
        ("1,2\n", {"source": 1, "target": 1}, "the same column"),
        ("from,to,w\n1,2,-1\n", {"weight": "w"}, r"`w` in row 2 \(-1\) is neither"),
        ("from,to,w\n1,2,1\n", {"where": {"w": {"above": 1}}}, "no edges"),
        ("0,1\n1,0\n1,1\n0,0\n", {"layout": "matrix"}, "should be square"),
        (",x,y\na,0,1\nb,1,0\n", {"layout": "matrix"}, "one row and one column with each"),
    ],
)
def test_errors_with_settings(tmp_path, content, settings, message):
    with pytest.raises(AltruismError, match=message):
        read_content(tmp_path, content, **settings)
