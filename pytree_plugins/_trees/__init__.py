"""Operations on trees in memory."""
