<!-- A header's page opens with the header's own comment, which Doxygen would put last. -->
<doxygenlayout version="1.0">
  <file>
    <detaileddescription title="Overview"/>
    <sourcelink visible="yes"/>
    <memberdecl>
      <classes visible="yes"/>
      <defines/>
      <typedefs/>
      <enums/>
      <functions/>
      <variables/>
    </memberdecl>
    <memberdef>
      <defines/>
      <typedefs/>
      <enums/>
      <functions/>
      <variables/>
    </memberdef>
  </file>
</doxygenlayout>
