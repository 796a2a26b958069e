"""Azure's public regions, by whether they have availability zones."""

ZONAL = frozenset(
    """
    australiaeast austriaeast belgiumcentral brazilsouth canadacentral centralindia centralus chilecentral denmarkeast
    eastasia eastus eastus2 francecentral germanywestcentral indonesiacentral israelcentral italynorth japaneast
    japanwest koreacentral malaysiawest mexicocentral newzealandnorth northeurope norwayeast polandcentral qatarcentral
    southafricanorth southcentralus southeastasia spaincentral swedencentral switzerlandnorth uaenorth uksouth
    westeurope westus2 westus3
    """.split()  # noqa: SIM905
)

WITHOUT_ZONES = frozenset(
    """
    australiacentral australiacentral2 australiasoutheast brazilsoutheast canadaeast francesouth germanynorth
    koreasouth northcentralus norwaywest southafricawest southindia swedensouth switzerlandwest uaecentral ukwest
    westcentralus westindia westus
    """.split()  # noqa: SIM905
)


def canonical(location: str) -> str:
    """Azure takes `West US 3` for `westus3`."""
    return location.replace(" ", "").lower()


def zones(location: str) -> list[str]:
    return ["1", "2", "3"] if canonical(location) in ZONAL else []
