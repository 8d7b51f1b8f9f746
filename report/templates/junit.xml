{% macro totals() -%}
name="{{ name }}" tests="{{ cases.len() }}" failures="{{ self.count("failure") }}" errors="{{ self.count("error") }}" time="{{ "{:.3}"|format(self.seconds()) }}"
{%- endmacro -%}
<?xml version="1.0" encoding="UTF-8"?>
<testsuites {{ totals() }}>
<testsuite {{ totals() }} skipped="{{ self.count("skipped") }}"{% if let Some(time) = self.timestamp() %} timestamp="{{ time }}"{% endif %}>
{%- if !properties.is_empty() %}
<properties>
{%- for (label, text) in properties %}
<property name="{{ label }}" value="{{ text }}"/>
{%- endfor %}
</properties>
{%- endif %}
{%- for case in cases %}
<testcase classname="{{ name }}" name="{{ case.name }}" time="{{ "{:.3}"|format(case.seconds) }}">
{%- match case.element %}
{%- when Some("skipped") %}<skipped message="{{ case.message }}"/>
{%- when Some(element) %}<{{ element }} type="{{ case.kind }}" message="{{ case.message }}">{{ case.text }}</{{ element }}>
{%- when None %}<system-out>{{ case.text }}</system-out>
{%- endmatch -%}
</testcase>
{%- endfor %}
</testsuite>
</testsuites>
