"""Files, and how both Python and the page must read them.

Each has a setting, its text, and either the decisions or what both errors say. A decision is
"keep", "drop" or a list of [position, label].
"""

IDS = ["a.jpg", "=b", "é", "007", "d, e"]
SETTINGS = {  # The task, the ids and the class names.
    "pets": ("classes", IDS, ["cat", "Dog", "-owl"]),
    "rows": ("classes", None, None),
    "months": ("classes", None, ["01", "02", "03"]),
    "tokens": ("sequences", None, ["cat", "Dog", "-owl"]),
    "tags": ("multi_label", None, ["1", "2", "x"]),
    "targets": ("regression", None, None),
}
H, P = "id,decision,label\n", "id,decision,label,position\n"
MONTHS = 'id,decision,label,"task classes: [""01"", ""02"", ""03""]"\n'
PETS = {"a.jpg": "keep", "=b": [[-1, 2]], "é": "drop", "d, e": [[-1, 1]]}


def dated(name, word, time):
    return f"{name},{word},data-------0-0---{time}\n"


VECTORS = [
    ("pets", H + "a.jpg,keep,\n'=b,relabel,'-owl\né,drop,\n\"d, e\",relabel,1\n007,,\n", PETS),
    (
        "pets",
        "\ufeffID;Decision;Label\r\na.jpg;KEEP;\r\n;;\r\n=b;Relabel;-OWL\r\né;Drop\r\n"
        "d, e;relabel;dog",
        PETS,
    ),
    (
        "pets",
        "sep=;\nReview\n\nnote;label; id ;decision\n;cat;a.jpg; keep \n;2,0;'=b;relabel\n"
        ';;é;drop\n"two\nlines";#1;d, e;relabel\n',
        PETS,
    ),
    (
        "pets",
        "id\tdecision\tlabel\ra.jpg\tkeep\r=b\trelabel\t2.0\rid\tdecision\tlabel\ré\tdrop\r"
        "d, e\trelabel\tDog\re\u0301\tdrop\r",
        PETS,
    ),
    ("pets", "id|decision|label\na.jpg|keep|\n=b|relabel|2\né|drop|\nd, e|relabel|Dog\n", PETS),
    ("pets", H + "\nx.jpg,keep,", "Row 3 "),
    ("pets", H + "7,drop,", "Row 2 .*spreadsheet may have changed"),
    ("pets", H + "é,relabel,dgo", "Row 2 .*unknown class"),
    ("pets", H + "é,relabel,3", "Row 2 .*unknown class"),
    ("pets", H + "é,relabel,1.5", "Row 2 .*unknown class"),
    ("pets", H + "é,relabel,", "Row 2 .*no `?label"),
    ("pets", H + "é,,cat", "Row 2 .*no decision"),
    ("pets", H + "é,delete,", "Row 2 .*keep, relabel or drop"),
    ("pets", H + "é,keep,\na.jpg,keep,\né,drop,", "Row 4 .*contradicts row 2"),
    ("pets", H + "é,relabel,cat\né,relabel,Dog", "Row 3 .*contradicts row 2"),
    ("pets", H + "é,relabel,1,5", "Row 2 .*4 cells"),
    ("pets", H + 'é,keep,"unclosed\na.jpg,drop,', "Row 2 .*quote"),
    ("pets", P + "é,relabel,cat,1", "Row 2 .*just one label"),
    ("pets", "id,decision,label,Label\n", "several columns"),
    ("pets", (H + "é,drop,").encode("utf-16"), "CSV UTF-8"),
    ("pets", "id,text,decision\na.jpg,café,drop".encode("cp1252"), {"a.jpg": "drop"}),
    ("pets", "id,decision,fingerprint\né,drop,data-1-2", "Row 2 .*damaged"),
    (
        "pets",
        "id,decision,fingerprint\n" + dated("é", "keep", 9) + dated("é", "drop", 5),
        {"é": "keep"},
    ),
    ("pets", "id,decision,fingerprint\n" + dated("é", "", 9) + dated("é", "drop", 5), {}),
    (  # The classes were numbered anew.
        "pets",
        'id,decision,label,"task classes: [""Dog"", ""cat""]"\né,relabel,#0\n007,relabel,cat',
        {"é": [[-1, 1]], "007": [[-1, 0]]},
    ),
    ("pets", 'id,decision,label,"task classes: [""cat"", ""ox""]"\né,relabel,ox', "Row 2 .*lacks"),
    ("rows", H + "3.0,relabel,2.0\n+4,drop,", {"3": [[-1, 2]], "4": "drop"}),
    ("rows", H + "1.2E+07,keep,", "Row 2 .*spreadsheet may have changed"),
    ("rows", H + "5,keep,\n99999,keep,", "Row 3 "),
    ("rows", H + "5,relabel,cat", "Row 2 .*unknown class"),
    ("rows", "id,decision,fingerprint\n5,drop,data-ffff", "Row 2 .*other data"),
    ("rows", "id,decision,given_label\n5,drop,1", "Row 2 .*other data"),
    ("rows", "id,decision,label,given_label\n5,relabel,1,1", {"5": [[-1, 1]]}),
    ("rows", "ID,Decision,Given Label\n5,drop,1", "Row 2 .*other data"),
    ("rows", MONTHS + "0,relabel,2\n1,relabel,#2", {"0": [[-1, 1]], "1": [[-1, 2]]}),
    ("months", MONTHS + "0,relabel,2\n1,relabel,03", {"0": [[-1, 1]], "1": [[-1, 2]]}),
    ("months", MONTHS + "0,relabel,0", "Row 2 .*a name or a number"),
    ("months", H + "0,relabel,2", "Row 2 .*a name or a number"),
    ("months", H + "0,relabel,02\n1,relabel,#2", {"0": [[-1, 1]], "1": [[-1, 2]]}),
    (
        "tokens",
        P + "4,relabel,dog,3\n4,keep,,1\n4,relabel,cat,0\n5,keep,,2\n6,drop,,2",
        {"4": [[0, 0], [3, 1]], "5": "keep", "6": "drop"},
    ),
    ("tokens", P + "4,relabel,dog,", "Row 2 .*no `?position"),
    ("tokens", P + "4,relabel,dog,1\n4,drop,,2", "Row 3 .*contradicts row 2"),
    ("tags", P + "4,relabel,1,2\n4,relabel,FALSE,1", {"4": [[0, 0], [1, 1]]}),
    ("tags", P + "4,relabel,2,x", "Row 2 .*1 adds the tag"),
    (
        "targets",
        "id;decision;label\n0;relabel;\u22121,25\n1;relabel;2,500\n2;relabel;1.5E+03",
        {"0": [[-1, -1.25]], "1": [[-1, 2.5]], "2": [[-1, 1500]]},
    ),
    ("targets", H + '0,relabel,"2,500"', "Row 2 .*thousands separator"),
    ("targets", "id;decision;label\n0;relabel;2.500", "Row 2 .*thousands separator"),
    ("targets", H + "0,relabel,1e999", "Row 2 .*plain number"),
]
