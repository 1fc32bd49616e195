"""Files of genes' positions, as people get them."""

import pyarrow as pa
import pytest

from sqlr_cli import InputError
from sqlr_cli.readers.tabular.places import read_places

_BIOMART = "Gene stable ID\tGene start (bp)\tGene end (bp)\tChromosome/scaffold name"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bed", "6\t99\t200\tG\n"),
        ("exons.bed", "6_alt\t5\t9\tG\n6\t99\t120\tG\n6\t150\t200\tG\n"),
        ("strand.txt", "gene\tchr\tstrand\tstart\tend\nG\t6\t1\t100\t200\n"),
        ("biomart.txt", f"{_BIOMART}\nG\t100\t200\t6\n"),
        ("of-r.csv", '"","gene","chr","start","end"\n"1","G","6",100,200\n'),
        ("row-names.txt", "seqnames\tstart\tend\twidth\nG\t6\t100\t200\t101\n"),
        ("quoted.gtf", '6\tx\tgene\t100\t200\t.\t+\t.\t"gene_id ""G"";"\n'),
    ],
)
def test_each_layout_gives_the_same_place(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    (found,) = (
        read_places(str(path), "--positions", pa.array(["G"])).of(pa.array(["G"])).to_pylist()
    )
    assert (found["CHR"], found["START"], found["END"]) == ("6", 100, 200)


def test_a_point_between_thousands_is_refused(tmp_path):
    (path := tmp_path / "genes.csv").write_text("gene;chr;start;end\nG;1;1.000;2.000\n")
    with pytest.raises(InputError, match="no separator"):
        read_places(str(path), "--positions", pa.array(["G"]))
