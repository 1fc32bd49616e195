"""The other options, on sizes that nothing was tuned to."""

from benchmarks.data import genotypes, glm, sqlr
from benchmarks.scans import PLINK, bed
from benchmarks.timing import SQLR, Case, fixed

SIZE = (23_457, 151_003)


def example():
    tables = ["--pheno", "example_data/traits.tsv", "--covar", "example_data/covariates.tsv"]
    return [*SQLR, "scan", "--bfile", "example_data/cohort", *tables, "--quiet"], fixed(1)


def first_run():
    """With a new cache folder each time."""
    cold = 'd=$(mktemp -d); NUMBA_CACHE_DIR=$d "$@"; status=$?; rm -r "$d"; exit $status'
    return ["sh", "-c", cold, "sh", *example()[0]], fixed(15)


def keep():
    folder = genotypes(*SIZE)
    (folder / "keep.txt").write_text("".join(f"S{i} S{i}\n" for i in range(1, SIZE[0], 10)))
    return bed(*SIZE, "--keep", folder / "keep.txt")()


def chromosome_x():
    """The last autosome is X for a species with one fewer."""
    folder = genotypes(*SIZE)
    given = ["--bfile", folder / "cohort", "--chr-set", 21, "--chr", "20,21,X"]
    return sqlr(folder, *given), glm(folder, *given, modifiers=["no-x-sex"])


CASES = [
    Case("option: the example scan", "a budget", example, 1),
    Case("option: the same, compiling", "a budget", first_run, 1),
    Case("option: 23,457 x 151,003", PLINK, bed(*SIZE)),
    Case("option: no covariates", PLINK, bed(*SIZE, covariates=0)),
    Case("option: 60 covariates, 23,457 x 40,009", PLINK, bed(23_457, 40_009, covariates=60)),
    Case("option: MAF below 1%", PLINK, bed(*SIZE, min_maf=0.0001, max_maf=0.01)),
    Case("option: MAF above 30%", PLINK, bed(*SIZE, min_maf=0.3)),
    Case("option: --maf 0.2 --geno 0.1", PLINK, bed(*SIZE, "--maf", 0.2, "--geno", 0.1)),
    Case("option: --keep a tenth", PLINK, keep),
    Case("option: --condition", PLINK, bed(*SIZE, "--condition", "snp77")),
    Case("option: three chromosomes, one of them X", PLINK, chromosome_x),
]
