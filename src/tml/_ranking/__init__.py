"""`RankingTML`: a map under which cosine puts each query's matches first."""
