"""Operations, attributes and their verifiers."""
