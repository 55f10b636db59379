import numpy as np
import pytest
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score
from texts import messages, topical

import splaydb
from splaydb.ml import DocumentClusters, Plsa, Tfidf

ROWS = topical()
TEXTS = ROWS["text"]


def assert_one_topic_each(model):
    top = model.top_terms(n=4).group_by("topic").agg("term")["term"].to_list()
    assert sorted("".join({term[1] for term in terms}) for terms in top) == list("0123")


def test_clusters_are_the_planted_topics_and_a_fixed_point():
    model = DocumentClusters(k=4, tolerance=0)
    labels, vectors = model.fit_predict(TEXTS), Tfidf().fit_transform(TEXTS).toarray()
    assert adjusted_rand_score(labels, ROWS["topic"]) > 0.98
    sums = np.array([vectors[labels == k].sum(axis=0) for k in range(4)])
    centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    assert model.inertia_ == pytest.approx((1 - (vectors @ centres.T).max(axis=1)).sum())
    assert np.bincount(labels).tolist() == sorted(np.bincount(labels), reverse=True)
    assert model.predict(["unseen", None]).tolist() == [-1, -1]
    assert_one_topic_each(model)


def test_clusters_keep_k_among_equal_documents():
    model = DocumentClusters(k=3).fit(["a b"] * 5 + ["c"])
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    with pytest.raises(splaydb.DataError, match="fewer than k"):
        DocumentClusters(k=3).fit(["a", "b", ""])


def test_a_cluster_of_real_messages_is_spam(data):
    rows = messages(data)
    model = DocumentClusters(k=20, min_df=2)
    labels, is_spam = model.fit_predict(rows["text"]), (rows["label"] == "spam").to_numpy()
    spammy = [k for k in range(20) if is_spam[labels == k].mean() > 0.8]
    assert is_spam[np.isin(labels, spammy)].sum() > is_spam.sum() / 2
    top = model.top_terms(n=20)
    assert {"free", "txt", "prize", "claim"} & set(top.filter(top["topic"].is_in(spammy))["term"])


def test_plsa_climbs_to_the_optimum_of_nmf():
    model = Plsa(topics=4, tolerance=1e-9, iterations=1000).fit(TEXTS)
    assert (np.diff(model.log_likelihoods_) > -1e-8).all()
    counts = Tfidf(idf="none", norm=None).fit_transform(TEXTS).toarray()

    def likelihood(joint):
        return counts[counts > 0] @ np.log(joint[counts > 0] / joint.sum())

    nmf = NMF(4, beta_loss="kullback-leibler", solver="mu", tol=1e-7, max_iter=5000, random_state=0)
    theirs = likelihood(nmf.fit_transform(counts) @ nmf.components_)
    shares = model.transform(TEXTS)
    ours = likelihood(counts.sum(axis=1, keepdims=True) * shares @ model.components_)
    assert ours == pytest.approx(model.log_likelihoods_[-1], rel=1e-5)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert adjusted_rand_score(shares.argmax(axis=1), ROWS["topic"]) > 0.95
    assert np.isnan(model.transform(["unseen"])).all()
    assert_one_topic_each(model)


@pytest.mark.parametrize("seed", range(5))
def test_plsa_finds_the_planted_topics_from_any_seed(seed):
    assert_one_topic_each(Plsa(topics=4, seed=seed).fit(TEXTS))


def test_what_cannot_fit_is_refused():
    texts = [f"a{i} b{i} c{i} d{i} e{i}" for i in range(100_000)]
    for model in DocumentClusters(k=100_000), Plsa(topics=100_000):
        with pytest.raises(splaydb.DataError, match=r"GiB.*min_df"):
            model.fit(texts)
