"""skada's adapters in front of the same 1-NN classifier."""

import warnings

from sklearn.neighbors import KNeighborsClassifier

# Its kernel methods, which decompose an n x n matrix, and its reweighting, which 1-NN ignores, are left out.
SKADA_ADAPTERS = {
    "CORAL": lambda skada, size: skada.CORALAdapter(),
    "subspace alignment": lambda skada, size: skada.SubspaceAlignmentAdapter(size, random_state=0),
    "OT mapping": lambda skada, size: skada.OTMappingAdapter(max_iter=10**7),
    "OT label propagation": lambda skada, size: skada.OTLabelPropAdapter(n_iter_max=10**7),
    "class-regularised OT": lambda skada, size: skada.ClassRegularizerOTMappingAdapter(
        reg_e=0.05, reg_cl=1.0
    ),
}


class Skada:
    def __init__(self, name):
        self.name = name

    def fit(self, X, y, sample_domain):
        import skada

        size = min(100, X.shape[1], (sample_domain < 0).sum(), (sample_domain >= 0).sum())
        adapter = SKADA_ADAPTERS[self.name](skada, int(size))
        with warnings.catch_warnings(action="ignore"):
            self.pipeline = skada.make_da_pipeline(adapter, KNeighborsClassifier(1))
            self.pipeline.fit(X, y, sample_domain=sample_domain + (sample_domain >= 0))
        return self

    def predict(self, X):
        return self.pipeline.predict(X)
