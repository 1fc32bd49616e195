"""The data sets of `sqlr simulate`."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.kernels.calls import pack
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.simulation import Simulation
from sqlr_cli.readers.genotypes.bed import MAGIC
from sqlr_cli.results import files, tsv
from sqlr_cli.simulate.draws import CURVE_SHAPES, GENOTYPE_SHAPES, draw_counts, draw_table1, effect
from sqlr_cli.simulate.families import Families, PolygenicTraits

_NONCENTRALITY = 90  # of each planted effect: found by any test that can see its shape
_MAX_SHARE = 0.2  # of the noise variance
_CAUSAL_FREQUENCY = {"additive": 0.3, "recessive": 0.25, "overdominant": 0.5}
_CHUNK_CELLS = 1 << 23
_AUTOSOMES = 22
_QTL_GENES = 20
_SPAN = 100_000_000  # base pairs of a chromosome


def write_dataset(settings: Simulation, out: str) -> list[str]:
    """Write the files, and return their names."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    with files.workspace(str(folder / "simulation")) as space:
        data = _Dataset(settings, folder, space)
        if settings.design in ("example", "genotypes"):
            data.write_genotypes(settings.features or 2000)
        if settings.design == "relatives":
            data.write_relatives(settings.features or 2000)
        if settings.design in ("example", "expression", "ageing"):
            data.write_expression(settings.features or 100, settings.design == "ageing")
        if settings.design == "table1":
            data.write_table1()
        else:
            data.write_tables()
        if settings.design == "example":
            data.write_qtls(settings.features or 2000)
    return data.written


class _Dataset:
    def __init__(self, settings: Simulation, folder: Path, space: files.Workspace) -> None:
        self._settings, self._folder, self._space = settings, folder, space
        self._rng = np.random.default_rng(settings.seed)
        self._n = n = settings.samples
        self._ids = self._families = _numbered("S", np.arange(n))
        self._sex = self._rng.integers(1, 3, n)
        self._signal, self._noise_sd = np.zeros((settings.traits, n)), 1.0
        self._truth: list[dict[str, str]] = []
        self._effects: dict[int, np.ndarray] = {}  # of the planted variants
        self.written: list[str] = []

    def _stage(self, name: str) -> Path:
        if (self._folder / name).exists():
            raise InputError(f"{self._folder / name} exists. Remove it, or choose another --out.")
        self.written.append(name)
        return self._space.stage(str(self._folder / name))

    def _write(
        self, name: str, chunks: Iterator[pa.Table] | list[pa.Table], header: bool = True
    ) -> None:
        with open(self._stage(name), "wb") as file:
            for number, table in enumerate(chunks):
                file.write(tsv.header_line(table.column_names) if header and not number else b"")
                file.write(tsv.lines(table))

    def _chunks(self, features: int) -> Iterator[np.ndarray]:
        size = max(1, _CHUNK_CELLS // self._n)
        return (np.arange(start, min(start + size, features)) for start in range(0, features, size))

    @functools.cached_property
    def _age(self) -> np.ndarray:
        return self._rng.integers(40, 80, self._n)

    @property
    def _effect_size(self) -> float:
        return np.sqrt(min(_NONCENTRALITY / self._n, _MAX_SHARE))

    def _plant(self, name: str, shape: str, shaped: np.ndarray) -> None:
        self._signal[0] += self._effect_size * shaped
        self._truth.append({"FEATURE": name, "EFFECT": shape})

    def write_genotypes(self, variants: int) -> None:
        settings, rng = self._settings, self._rng
        causal = dict(zip(_spread(variants, len(GENOTYPE_SHAPES)), GENOTYPE_SHAPES))
        with open(self._stage("cohort.bed"), "wb") as bed:
            bed.write(MAGIC)
            for rows in self._chunks(variants):
                frequency = rng.uniform(settings.min_maf, settings.max_maf, (len(rows), 1))
                planted = {row - rows[0]: s for row, s in causal.items() if row in rows}
                for row, shape in planted.items():
                    frequency[row] = _CAUSAL_FREQUENCY[shape]
                counts = draw_counts(rng, frequency, self._n, settings.missing)
                for row, shape in planted.items():
                    shaped = effect(GENOTYPE_SHAPES[shape], counts[row] % 3)
                    self._plant(f"snp{rows[row] + 1}", shape, shaped)
                    self._effects[int(rows[row])] = shaped
                bed.write(pack(counts).data)
        self._write_labels(variants)

    def write_relatives(self, variants: int) -> None:
        """Each trait has causal variants of its own, all on odd chromosomes."""
        settings, rng = self._settings, self._rng
        families = Families(self._n, settings.twins)
        chromosomes = np.arange(variants) // -(-variants // _AUTOSOMES)
        odd = np.flatnonzero(chromosomes % 2 == 0)
        traits = PolygenicTraits(rng, settings, odd, variants)
        frequency, done = rng.uniform(settings.min_maf, settings.max_maf, variants), 0
        with open(self._stage("cohort.bed"), "wb") as bed:
            bed.write(MAGIC)
            for own in np.split(frequency, np.flatnonzero(np.diff(chromosomes)) + 1):
                for counts in families.chromosome(rng, own):
                    traits.add(done, counts)
                    done += len(counts)
                    if settings.missing:
                        counts[rng.random(counts.shape, np.float32) < settings.missing] = 3
                    bed.write(pack(counts).data)
        self._signal, self._noise_sd = traits.finished(rng, families)
        self._truth = [
            {"FEATURE": f"snp{row + 1}", "EFFECT": "additive", "TRAIT": _trait_name(trait)}
            for trait, row in np.argwhere(traits.additive).tolist()
        ]
        self._families = _numbered("S", families.household)
        self._write_labels(variants)

    def _write_labels(self, variants: int) -> None:
        self._write("cohort.bim", (_bim(rows, variants) for rows in self._chunks(variants)), False)
        zeros = np.zeros(self._n, int)
        fam = [self._families, self._ids, zeros, zeros, self._sex, zeros - 9]
        self._write("cohort.fam", [pa.table(fam, names=list("123456"))], header=False)

    def write_expression(self, genes: int, follows_age: bool) -> None:
        """Three genes affect the trait, or else follow age."""
        causal = dict(zip(_spread(genes, len(CURVE_SHAPES)), CURVE_SHAPES))

        def table(rows: np.ndarray) -> pa.Table:
            z = self._rng.normal(size=(len(rows), self._n))
            for row in set(causal) & set(rows.tolist()):
                shape, own = CURVE_SHAPES[causal[row]], z[row - rows[0]]
                if follows_age:
                    own += self._effect_size * effect(shape, standardise(1.0 * self._age))
                shaped = 0 * own if follows_age else effect(shape, own)
                self._plant(f"gene{row + 1}", causal[row], shaped)
            values = np.round(self._rng.uniform(4, 12, (len(rows), 1)) + z / 2, 3)
            values[self._rng.random(values.shape) < self._settings.missing] = np.nan
            return pa.table([_numbered("gene", rows), *values.T], ["gene", *self._ids.to_pylist()])

        self._write("expression.tsv", map(table, self._chunks(genes)))

    def write_qtls(self, variants: int) -> None:
        """Genes beside some variants. Those beside the planted ones have their effects."""
        rows = np.union1d(_spread(variants, _QTL_GENES), [*self._effects])
        values, size = self._rng.normal(size=(len(rows), self._n)), self._effect_size
        for row, shaped in self._effects.items():
            values[rows == row] += size * shaped
        chromosomes, _, _, positions = _bim(rows, variants).columns[:4]
        starts, names = pc.add(positions, 5000), _numbered("near_snp", rows)
        columns = [chromosomes, starts, pc.add(starts, 1), names, *values.round(3).T]
        self._write(
            "qtl.bed", [pa.table(columns, ["#chr", "start", "end", "id", *self._ids.to_pylist()])]
        )

    def write_table1(self) -> None:
        features, trait = draw_table1(self._rng, self._n)
        names = _numbered("X", np.arange(len(features))).to_pylist()
        self._write("features.tsv", [pa.table({"IID": self._ids, **dict(zip(names, features))})])
        self._write("traits.tsv", [pa.table({"IID": self._ids, "Y": trait})])
        effects = ["interaction"] * 4 + ["straight"]
        self._write("truth.tsv", [pa.table({"FEATURE": names[:5], "EFFECT": effects})])

    def write_tables(self) -> None:
        rng, n, settings, age = self._rng, self._n, self._settings, self._age
        covariates = {"age": age, "sex": self._sex, "site": rng.choice(["north", "south"], n)}
        covariates |= {f"PC{k}": rng.normal(size=n) for k in range(1, settings.covariates - 2)}
        covariates = dict(list(covariates.items())[: settings.covariates])
        traits = {}
        for number, signal in enumerate(self._signal):
            trait = 50 + 0.02 * age + 0.3 * self._sex + self._noise_sd * rng.normal(size=n) + signal
            if settings.case_share:
                trait = 1.0 + (trait > np.quantile(trait, 1 - settings.case_share))
            trait[rng.random(n) < settings.missing_trait] = np.nan
            traits[_trait_name(number)] = trait
        ids = {"FID": self._families, "IID": self._ids}
        self._write("traits.tsv", [pa.table(ids | traits)])
        if covariates:
            self._write("covariates.tsv", [pa.table(ids | covariates)])
        self._write("truth.tsv", [pa.Table.from_pylist(self._truth)])


def _trait_name(number: int) -> str:
    return f"Y{number + 1}" if number else "Y"


def _numbered(stem: str, rows: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(stem, pa.array(rows + 1).cast(pa.string()), "")


def _spread(features: int, count: int) -> list[int]:
    return [features * (2 * k + 1) // (2 * count) for k in range(count)]


def _bim(rows: np.ndarray, variants: int) -> pa.Table:
    each = -(-variants // _AUTOSOMES)
    position = (rows % each + 1) * max(1, _SPAN // each)
    alleles = [pa.repeat(allele, len(rows)) for allele in "AG"]
    columns = [rows // each + 1, _numbered("snp", rows), 0 * rows, position, *alleles]
    return pa.table(columns, names=list("123456"))
