"""Each kind of input and test on a small study, where starting up is most of the time."""

from benchmarks.data import OUT, converted, genotypes, glm, sqlr
from benchmarks.scans import PLINK, bed
from benchmarks.timing import SQLR, Case, run

SIZE = (1203, 9001)
PLAIN = "sqlr's plain scan"


def exported(option, name, *export, modifiers=()):
    def prepare():
        folder = genotypes(*SIZE)
        path = converted(folder, name, "--bfile", folder / "cohort", *export)
        given = [option, path.with_suffix("") if option == "--pfile" else path]
        return sqlr(folder, *given), glm(folder, *given, *modifiers)

    return prepare


def beside_scan(*options, command="scan"):
    def prepare():
        folder = genotypes(*SIZE)
        (folder / "sets.txt").write_text(
            "".join(f"s{i // 23} snp{i + 1}\n" for i in range(SIZE[1]))
        )
        given = [folder / name if name == "sets.txt" else name for name in options]
        plain = ["--bfile", folder / "cohort"]
        return sqlr(folder, *plain, *given, command=command), sqlr(folder, *plain)

    return prepare


def from_result(command, *options, shard=()):
    def prepare():
        folder = genotypes(*SIZE)
        run(sqlr(folder, "--bfile", folder / "cohort", *shard, out=f"{OUT}-small"))
        ours = [*SQLR, command, f"{OUT}-small", *options, "--quiet", "--out", f"{OUT}.txt"]
        return ours, sqlr(folder, "--bfile", folder / "cohort")

    return prepare


CASES = [
    Case("small: 1,203 x 9,001", PLINK, bed(*SIZE)),
    Case("small: 2% missing", PLINK, bed(*SIZE, missing=0.02)),
    Case("small: 60 covariates", PLINK, bed(*SIZE, covariates=60)),
    Case("small: case/control", PLINK, bed(*SIZE, case_share=0.2)),
    Case("small: pgen", PLINK, exported("--pfile", "calls.pgen", "--make-pgen")),
    Case(
        "small: VCF",
        PLINK,
        exported("--vcf", "GT.vcf", "--export", "vcf", "id-paste=iid", modifiers=["--double-id"]),
    ),
    Case("small: --sets", PLAIN, beside_scan("--sets", "sets.txt")),
    Case("small: --kinship loco", PLAIN, beside_scan("--kinship", "loco")),
    Case("small: --train 10", PLAIN, beside_scan("--train", 10)),
    Case("small: screen", PLAIN, beside_scan(command="screen")),
    Case("small: merge", PLAIN, from_result("merge", shard=["--shard", "1/1"])),
    Case("small: report", PLAIN, from_result("report")),
    Case("small: export", PLAIN, from_result("export", "--format", "ldsc")),
]
