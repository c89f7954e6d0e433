def test_rank_gives_full_scores_within_the_limits(geometry):
    table = geometry.rank(top=4, max_params="0.11M", shortlist=4)
    assert len(table) == 4
    assert table.score.is_monotonic_decreasing
    assert table.params.max() <= 110_000
    assert table.score.tolist() == geometry.score_many(table.arch).tolist()
