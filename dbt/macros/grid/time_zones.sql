{# The zone in which each balancing authority reports to EIA-930. Some keep standard time all year,
   and the sign of an Etc zone is the reverse of its offset. #}
{% macro time_zones() %}
  {{ return({
    'America/New_York': 'CPLE CPLW DUK FMPP FPC FPL GVL HST ISNE JEA NSB NYIS OVEC PJM SC SCEG SEC TAL TEC YAD',
    'America/Chicago': 'AEC AECI EEI ERCO GLHB SEPA SOCO SPA SWPP TVA',
    'America/Denver': 'BHBA GWA NWMT PACE PSCO SWPW WAUE WAUW WWA',
    'America/Phoenix': 'AZPS DEAA EPE GRIF GRMA HGMA PNM SRP TEPC WACM WALC',
    'America/Los_Angeles': 'AVA AVRN BANC BPAT CHPD CISO DOPD GCPD GRID IID IPCO LDWP NEVP PACW PGE PSEI SCL TIDC TPWR',
    'Etc/GMT+5': 'MISO',
    'Etc/GMT+6': 'LGEE',
  }) }}
{% endmacro %}
